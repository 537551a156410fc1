#pragma once

#include <kpack/kpack.h>

#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "engine/warmup.hpp"
#include "loader/kernel.hpp"
#include "package/name_index.hpp"
#include "prefetch/work_list.hpp"

namespace kpk {

struct Selection {
  std::vector<SymbolRef> kernels;  ///< Those that the request names.
  std::vector<Order> orders;       ///< One for each unit that takes a compiler.
  size_t unknown_names = 0;        ///< Of the profile.
};

/// An open package and what has been made of it for each architecture. Thread-safe. Destroying it drops
/// queued work, waits for running compiles and unloads its code.
class Package {
 public:
  Package(std::shared_ptr<Loader> loader, Contents contents);
  ~Package();
  Package(const Package&) = delete;
  Package& operator=(const Package&) = delete;

  Loader& loader() const { return *loader_; }
  const Contents& contents() const { return contents_; }
  const NameIndex& kernels() const { return kernels_; }

  /// KPACK_PROFILE's kernels, then those of the package's own profile.
  Profile usual_profile() const;

  /// Throws if a module with kernels that the request covers has no route to the device, or if a kernel that it names
  /// outside its profile matches nothing.
  Selection select(const Request& request, const Device& device);

  kpk_estimate estimate(const Selection& selection) const;
  std::unique_ptr<Warmup> warm_up(const Selection& selection, const Warmup::Listener& listener = {});

  // These need a real device.
  /// The first call starts the profile's kernels, or all if there is no profile, for the thread's device.
  Progress prepare();
  void load(Request request, int ordinal);
  std::optional<Kernel> kernel(const Selector& selector, int ordinal, Timeout timeout);
  Variable variable(const Selector& selector, int ordinal);

  /// `signature` is the kernel's demangled name.
  std::vector<kpk_type> parameter_types(const Kernel& kernel, std::string_view signature);

  /// The module as it is loaded for this kind of device. Throws if it has no route there.
  LoadedModule& target(size_t module, const Device& device);
  const RoutedModule& routed(size_t module, const Device& device) { return target(module, device).routed(); }

 private:
  class IndexedCatalogue;

  std::optional<Kernel> load_kernel(SymbolRef symbol, int ordinal, Timeout timeout);
  bool is_usable(size_t module, const Device& device) const;
  ptx::ParameterKinds declared_parameters(const RoutedModule& module, const std::string& kernel);
  void load_module(size_t module, int ordinal);

  const std::shared_ptr<Loader> loader_;
  const Contents contents_;
  const NameIndex kernels_;
  const NameIndex variables_;
  Front front_;

  Mutex mutex_;
  /// By module, architecture and driver version.
  std::map<std::tuple<size_t, Arch, uint32_t>, std::unique_ptr<LoadedModule>> targets_ KPK_GUARDED_BY(mutex_);
  std::shared_ptr<Warmup> preparation_ KPK_GUARDED_BY(mutex_);
  /// By kernel, for the modules that have a kernel whose name does not show the types of its parameters.
  std::map<const Module*, std::map<std::string, ptx::ParameterKinds>> parameters_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
