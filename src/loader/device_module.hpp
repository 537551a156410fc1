#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "loader/loaded_module.hpp"
#include "loader/upgrade.hpp"

namespace kpk {

/// A module on the devices of one architecture. It takes the best route, and the next one if the driver refuses
/// that before anything has loaded. Thread-safe; the module and the table must outlive it.
class DeviceModule {
 public:
  /// Throws, with the reasons, if the module has no route to the device.
  DeviceModule(Engine& engine, JobTable& jobs, const Module& module, Device device);

  /// The route that it is on now.
  const RoutedModule& routed() { return current().routed(); }
  /// Null unless KPACK_POLICY=upgrade applies to it.
  const RoutedModule* upgrade() const { return upgrade_ ? &upgrade_->routed() : nullptr; }

  /// Whether the image has the kernel, which may have been built for other architectures only.
  bool has_kernel(std::string_view name);

  // As in LoadedModule.
  std::optional<LoadedModule::Kernel> kernel(std::string_view name, Blocking blocking);
  std::optional<LoadedModule::Variable> variable(std::string_view name);

 private:
  LoadedModule& current();
  void take_next_route();
  void give_up(LoadedModule& loaded, const Error& error);
  template <class Action>
  auto on_some_route(std::string_view name, const Action& action);

  Engine& engine_;
  JobTable& jobs_;
  const Module& module_;
  const Device device_;
  const std::vector<Choice> choices_;
  std::optional<Upgrade> upgrade_;
  std::optional<LoadedModule> upgraded_;

  std::mutex mutex_;
  std::list<RoutedModule> routes_;  ///< Those tried so far.
  std::list<LoadedModule> loads_;
  std::string reasons_;
};

}  // namespace kpk
