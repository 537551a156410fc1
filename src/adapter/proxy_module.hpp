#pragma once

#include <functional>

#include "adapter/split_module.hpp"
#include "driver/driver.hpp"

namespace kpk::adapter {

/// Stands for one library or module of the program's. The program holds a real but empty one, and each unit is
/// another real one, so that kernels' handles are the driver's own and launches need no hook. Thread-safe.
class ProxyModule {
 public:
  /// Told when the driver's compiler has to step in, and why.
  using OnFallback = std::function<void(const std::string& reason)>;

  /// With a context it is a module there, and without one a library.
  ProxyModule(std::shared_ptr<SplitModule> code, CUcontext context, OnFallback on_fallback);

  SplitModule& code() const { return *code_; }
  bool is_library() const { return context_ == nullptr; }

  /// Loads what the program is to hold. Throws if that cannot be compiled.
  CUresult open(void*& handle);
  /// Compiles and loads every unit.
  CUresult load_all();
  /// Unloads the units. The empty one is the program's to unload.
  void close();

  struct Place {
    void* handle = nullptr;  ///< A library or a module. The empty one for an unknown name, so that the driver answers.
    std::string name;        ///< As it is known there.
  };
  /// Compiles and loads the unit of a kernel or variable.
  CUresult locate(std::string_view name, Place& place);

 private:
  CUresult load(const std::string& image, const ptx::Unit* unit, void*& handle) const;
  CUresult load_unit(size_t unit, std::string_view name);
  CUresult fall_back(size_t unit, const std::string& reason);
  bool is_loaded(size_t unit) const { return whole_ != nullptr || units_[unit] != nullptr; }

  const std::shared_ptr<SplitModule> code_;
  CUcontext context_;
  const OnFallback on_fallback_;
  void* empty_ = nullptr;

  std::mutex mutex_;
  std::vector<void*> units_;
  void* whole_ = nullptr;  ///< Set only while no unit is loaded, since no variable may exist twice.
};

}  // namespace kpk::adapter
