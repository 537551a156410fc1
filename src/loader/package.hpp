#pragma once

#include <kpack/kpack.h>

#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "loader/kernel.hpp"
#include "loader/warmup.hpp"
#include "package/name_index.hpp"

namespace kpk {

/// Which of a package's kernels to prepare.
struct Request {
  /// Needed first, in its order. Lines that match nothing are counted.
  Profile profile;
  /// Needed next. Each must match.
  std::vector<Selector> kernels;
  /// At what priority all the others follow, if they do.
  std::optional<Priority> rest;
};

struct Selection {
  std::vector<SymbolRef> kernels;   ///< Those that the request names.
  std::vector<Warmup::Item> items;  ///< A job for each unit that takes a compiler.
  size_t unknown_names = 0;         ///< Of the profile.
};

/// An open package and what has been made of it for each architecture. Thread-safe. Destroying it drops
/// queued work, waits for running compiles and unloads its code.
class Package {
 public:
  Package(std::shared_ptr<Engine> engine, Contents contents);
  ~Package();
  Package(const Package&) = delete;
  Package& operator=(const Package&) = delete;

  Engine& engine() const { return *engine_; }
  const Contents& contents() const { return contents_; }
  const NameIndex& kernels() const { return kernels_; }

  /// KPACK_PROFILE's kernels, then those of the package's own profile.
  Profile usual_profile() const;

  /// Throws if a module with kernels that the request covers has no route to the device.
  Selection select(const Request& request, const Device& device);

  kpk_estimate estimate(const Selection& selection) const;
  std::unique_ptr<Warmup> warm_up(Selection selection, Reporter::Listener listener = {});

  // These need a real device.
  void load(Request request, int ordinal);
  std::optional<Kernel> kernel(const Selector& selector, int ordinal, Blocking blocking);
  Variable variable(const Selector& selector, int ordinal);

  /// `signature` is the kernel's demangled name.
  std::vector<kpk_type> parameter_types(const Kernel& kernel, std::string_view signature);

  /// The module as it is loaded for this kind of device. Throws if it has no route there.
  LoadedModule& target(size_t module, const Device& device);
  const RoutedModule& routed(size_t module, const Device& device) { return target(module, device).routed(); }

 private:
  std::optional<Kernel> load_kernel(SymbolRef symbol, int ordinal, Blocking blocking);
  bool is_usable(size_t module, const Device& device) const;
  ptx::ParameterKinds declared_parameters(const RoutedModule& module, const std::string& kernel);
  void load_module(size_t module, int ordinal);

  const std::shared_ptr<Engine> engine_;
  const Contents contents_;
  const NameIndex kernels_;
  const NameIndex variables_;
  JobTable jobs_;

  Mutex mutex_;
  /// By module, architecture and driver version.
  std::map<std::tuple<size_t, Arch, uint32_t>, std::unique_ptr<LoadedModule>> targets_ KPK_GUARDED_BY(mutex_);
  /// By kernel, for the modules that have a kernel whose name does not show the types of its parameters.
  std::map<const Module*, std::map<std::string, ptx::ParameterKinds>> parameters_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
