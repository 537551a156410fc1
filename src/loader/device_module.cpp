#include "loader/device_module.hpp"

namespace kpk {

DeviceModule::DeviceModule(Engine& engine, JobTable& jobs, const Module& module, Device device)
    : engine_(engine),
      jobs_(jobs),
      module_(module),
      device_(std::move(device)),
      choices_(rank_routes(module, device_, engine.settings().rules)) {
  const Rules& rules = engine.settings().rules;
  if (choices_.empty()) fail(ErrorKind::kNoImage, explain_no_route(module, device_, rules));
  take_next_route();
  if (const Choice later = choose_upgrade(module, device_, rules); later.compiles()) {
    upgraded_.emplace(upgrade_.emplace(engine, jobs, module, device_, later).routed());
  }
}

void DeviceModule::take_next_route() {
  const Choice& choice = choices_[routes_.size()];
  engine_.warn_of_old_ptx(module_, device_, choice);
  loads_.emplace_back(routes_.emplace_back(engine_, jobs_, module_, device_, choice));
}

LoadedModule& DeviceModule::current() {
  const std::lock_guard lock(mutex_);
  return loads_.back();
}

/// Moves on from `loaded`, or throws every reason so far.
void DeviceModule::give_up(LoadedModule& loaded, const Error& error) {
  const std::lock_guard lock(mutex_);
  if (&loaded != &loads_.back()) return;  // Another thread has moved on.
  if (routes_.size() == choices_.size() || !loaded.abandon()) fail(error.kind(), reasons_, error.what());
  reasons_ += cat(error.what(), '\n');
  take_next_route();
  const RoutedModule& next = routes_.back();
  engine_.log().warn(error.what(), ". Trying ", next.image().name(), " by route ", route_name(next.route()));
}

template <class Action>
auto DeviceModule::on_some_route(std::string_view name, const Action& action) {
  if (upgrade_ && upgrade_->covers(name)) return action(*upgraded_);
  for (;;) {
    LoadedModule& loaded = current();
    try {
      return action(loaded);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDriver) throw;
      give_up(loaded, error);
    }
  }
}

bool DeviceModule::has_kernel(std::string_view name) {
  return on_some_route(name, [&](LoadedModule& loaded) {
    const std::optional<size_t> unit = loaded.routed().find_unit(name);
    return unit &&
           loaded.unit(*unit, Blocking::kYes)->cubin.find_kernel(loaded.routed().compiled_name(name)) != nullptr;
  });
}

std::optional<LoadedModule::Kernel> DeviceModule::kernel(std::string_view name, Blocking blocking) {
  return on_some_route(name, [&](LoadedModule& loaded) { return loaded.kernel(name, blocking); });
}

std::optional<LoadedModule::Variable> DeviceModule::variable(std::string_view name) {
  return on_some_route(name, [&](LoadedModule& loaded) { return loaded.variable(name); });
}

}  // namespace kpk
