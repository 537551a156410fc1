#pragma once

#include <mutex>
#include <string_view>
#include <vector>

#include "binary/cubin.hpp"
#include "driver/driver.hpp"
#include "loader/routed_module.hpp"

namespace kpk {

enum class Blocking { kYes, kNo };

/// The driver's libraries for a routed module: one a unit, loaded at first use by the thread that asks, and
/// unloaded with this object. Thread-safe; the routed module must outlive it.
class LoadedModule {
 public:
  struct Unit {
    CUlibrary library = nullptr;
    Cubin cubin;
    SharedBytes code;  ///< The library refers to it.
  };
  struct Kernel {
    CUkernel handle = nullptr;
    const KernelResources* resources = nullptr;  ///< Null if only the driver can read the image.
    uint32_t virtual_arch = 0;
    const RoutedModule* module = nullptr;
  };
  struct Variable {
    CUdeviceptr address = 0;
    size_t size = 0;
  };

  explicit LoadedModule(const RoutedModule& routed) : routed_(routed), units_(routed.unit_count()) {}
  ~LoadedModule();
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;

  const RoutedModule& routed() const { return routed_; }

  /// Null only if it would have to block.
  const Unit* unit(size_t index, Blocking blocking);

  /// Empty only if it would have to block. Throws if the image lacks the kernel.
  std::optional<Kernel> kernel(std::string_view name, Blocking blocking);

  /// In the current context. Empty if the image lacks the variable.
  std::optional<Variable> variable(std::string_view name);

  /// Says whether nothing is loaded. If so, nothing ever will be, and another image can take its place.
  bool abandon();

 private:
  bool is_opaque() const { return routed_.image().kind == Image::Kind::kFatbin; }
  Unit load(const SharedBytes& cubin) const;

  const RoutedModule& routed_;
  std::mutex mutex_;
  std::vector<Unit> units_;  ///< Each is written once.
  bool abandoned_ = false;
};

}  // namespace kpk
