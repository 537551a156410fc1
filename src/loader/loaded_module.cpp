#include "loader/loaded_module.hpp"

#include <algorithm>

#include "package/spelling.hpp"

namespace kpk {
namespace {

std::vector<RouteSpec> list_steps(const Workspace& workspace, const Module& module, const std::vector<Device>& devices,
                                  const LoadedModule::Options& options, const Rules& rules) {
  const std::vector<Choice> choices = rank_routes(module, devices, rules);
  if (choices.empty()) fail(ErrorKind::kNoImage, explain_no_route(module, devices[0], rules));
  const RouteSpec first = options.is_whole || options.bound_unit
                              ? RouteSpec{.is_whole = options.is_whole, .bound_unit = options.bound_unit}
                              : choose_cut(workspace, module, devices, choices[0]);
  std::vector<RouteSpec> steps;
  const auto add = [&](Choice choice) -> RouteSpec& {
    steps.push_back(first);
    steps.back().choice = choice;
    return steps.back();
  };
  for (const Choice& choice : choices) {
    if (options.tries_other_images || choice.image == choices[0].image) add(choice);
  }
  if (!options.on_driver_jit || !choices[0].compiles()) return steps;
  for (const bool is_whole : {true, false}) {
    RouteSpec& by_driver = add({Route::kDriver, choices[0].image});
    by_driver.is_whole = is_whole;
    by_driver.is_driver_jit = true;
  }
  return steps;
}

}  // namespace

LoadedModule::LoadedModule(Front& front, const Module& module, std::vector<Device> devices, Options options,
                           const Rules& rules)
    : front_(front),
      module_(module),
      devices_(std::move(devices)),
      options_(std::move(options)),
      steps_(list_steps(front.workspace, module, devices_, options_, rules)) {
  const Lock loading(load_mutex_);
  const Way& first = way_for(0);
  routed_ = &first.routed;
  slots_.assign(routed_->unit_count(), {.way = &first});
  if (!choose_upgrade(module, devices_[0], rules).compiles()) return;
  Options same_image = options_;
  same_image.tries_other_images = false;
  upgraded_ = std::make_unique<LoadedModule>(front, module, devices_, std::move(same_image),
                                             rules.with(Policy::kPtx, rules.compiler));
  upgrade_.emplace(upgraded_->routed(), routed_->image());
}

const LoadedModule::Way& LoadedModule::way_for(size_t step) {
  front_.loader.warn_of_old_ptx(module_, devices_[0], steps_[step].choice);
  return ways_.try_emplace(step, front_, module_, devices_, steps_[step]).first->second;
}

const RoutedModule& LoadedModule::routed() {
  const Lock lock(mutex_);
  return *routed_;
}

std::optional<LoadedModule::Place> LoadedModule::locate(std::string_view name, Timeout timeout) {
  if (upgrade_ && upgrade_->decide(name)) return upgraded_->locate(name, timeout);
  // A caller that does not block asks again and again.
  const Span span(timeout.is_poll() ? nullptr : front_.loader.log().trace(), "look-up",
                  [&] { return cat(short_name(std::string(name)), " in ", module_.name); });
  return load([&](const RoutedModule& routed) { return routed.unit_to_search(name); }, name, timeout);
}

Recipes LoadedModule::recipes_for(std::string_view name) {
  Lock lock(mutex_);
  const std::optional<size_t> index = routed_->unit_to_search(name);
  if (!index || slots_[*index].unit != nullptr) return {};
  const RoutedModule& routed = slots_[*index].way->routed;
  lock.unlock();
  return routed.recipes(*index);
}

void LoadedModule::load_all() {
  for (size_t index = 0; upgrade_ && index < upgrade()->unit_count(); ++index) {
    if (upgrade_->decide(index)) upgraded_->load_unit(index);
  }
  const RoutedModule& first = routed();
  const std::vector<Ticket> all = request_all(first);
  for (size_t index = 0; index < first.unit_count(); ++index) load_unit(index);
}

void LoadedModule::load_unit(size_t index) {
  // The whole module may take the units' place meanwhile.
  load([&](const RoutedModule& routed) { return std::min(index, routed.unit_count() - 1); }, "", Timeout::forever());
}

std::unique_ptr<CodeRequest> LoadedModule::request_code(size_t index, const Slot& slot, std::string_view name,
                                                        Timeout timeout) {
  Lock lock(mutex_);
  auto earlier = unfinished_.extract({slot.step, index});
  lock.unlock();
  // A caller that comes back must learn of a failure meanwhile. One that blocks has the unit tried again.
  if (earlier && timeout.deadline()) return std::move(earlier.mapped());

  const RoutedModule& routed = slot.way->routed;
  const bool may_guess = slot.way->guessable && std::ranges::count(routed.plan()->units[index].kernels, name) > 0;
  if (may_guess) front_.guesser.note_use(slot.way->guessable, name);
  return std::make_unique<CodeRequest>(front_, routed, index, may_guess ? slot.way->guessable : nullptr,
                                       timeout.intent());
}

std::optional<LoadedModule::Place> LoadedModule::load(const PickUnit& pick, std::string_view name, Timeout timeout) {
  for (;;) {
    Lock lock(mutex_);
    const std::optional<size_t> index = pick(*routed_);
    if (!index) return Place{nullptr, std::string(name)};
    const Slot slot = slots_[*index];
    lock.unlock();  // The module's other units stay within reach during the wait.
    if (slot.unit != nullptr) return Place{slot.unit, slot.way->routed.compiled_name(name)};

    std::unique_ptr<CodeRequest> request = request_code(*index, slot, name, timeout);
    bool from_cache = false;
    try {
      std::optional<UnitCode> code = request->wait(timeout.deadline());
      if (!code) {
        const Lock keeping(mutex_);
        unfinished_[{slot.step, *index}].swap(request);
        return std::nullopt;
      }
      from_cache = code->from_cache;
      if (!timeout.is_poll()) {
        load_mutex_.lock();
      } else if (!load_mutex_.try_lock()) {
        return std::nullopt;
      }
      const Lock loading(load_mutex_, std::adopt_lock);
      install(*index, slot, name, std::move(*code));
    } catch (const Error& error) {
      if (from_cache && error.blames_image()) {
        request->reject_cached();
      } else {
        take_next_step(*index, slot, error);
      }
    }
  }
}

/// False if another thread has loaded the unit, or moved it to another step, since `slot` was copied.
bool LoadedModule::is_current(size_t index, const Slot& slot) const {
  return index < slots_.size() && slots_[index].step == slot.step && slots_[index].unit == nullptr;
}

void LoadedModule::install(size_t index, const Slot& slot, std::string_view name, UnitCode code) {
  Lock lock(mutex_);
  if (!is_current(index, slot)) return;
  lock.unlock();
  const Span span(front_.loader.log().trace(), "load",
                  [&] { return cat(format_size(code.bytes.view.size()), " of ", module_.name); });
  const Hold watch = options_.watch_load ? options_.watch_load(name) : nullptr;
  void* const handle = options_.destination.load(
      driver(), code, cat(printable(module_.name), " (", slot.way->routed.image().name(), ')'));
  if (options_.destination.bytes == Driver::Bytes::kCopied) code.bytes = {};
  const Unit& unit = units_.emplace_back(Unit{handle, std::move(code), &slot.way->routed});
  const Lock installing(mutex_);
  slots_[index].unit = &unit;
}

bool LoadedModule::could_help(const RouteSpec& failed, const RouteSpec& next, const Error& error) const {
  const bool is_forbidden = error.kind() == ErrorKind::kNoImage || error.kind() == ErrorKind::kCancelled;
  const bool is_from_load = error.driver_result() != 0;
  const bool has_variables = keeps_units_ || !units_.empty();
  if (failed.is_driver_jit || is_forbidden || (!next.has_same_units(failed) && has_variables)) return false;
  // The program would have had the driver compile it anyway, so this is right even after a compiler has crashed.
  if (next.is_driver_jit) return error.blames_image() || !is_from_load;
  // One kernel that does not compile is no reason to give all the others an older image.
  return error.blames_image() && (next.has_same_units(failed) || is_from_load);
}

void LoadedModule::take_next_step(size_t index, const Slot& failed, const Error& error) {
  const Lock loading(load_mutex_);
  Lock lock(mutex_);
  if (!is_current(index, failed)) return;
  lock.unlock();
  const RouteSpec& now = steps_[failed.step];
  const std::string reasons = failed.reasons + error.what();
  size_t step = failed.step + 1;
  while (step < steps_.size() && !could_help(now, steps_[step], error)) ++step;
  if (step == steps_.size()) throw error.with_message(reasons);

  // A driver that refuses the first unit will refuse the others too.
  const bool moves_all = !steps_[step].has_same_units(now) || (error.driver_result() != 0 && units_.empty());
  const Slot next{step, &way_for(step), nullptr, reasons + '\n'};
  for (const auto& [earlier, way] : ways_) {
    if (earlier < step && (moves_all || earlier == failed.step))
      way.routed.supersede(moves_all ? std::nullopt : std::optional(index));
  }
  lock.lock();
  slots_[index] = next;
  if (moves_all) {
    routed_ = &next.way->routed;
    slots_.assign(routed_->unit_count(), next);
  }
  lock.unlock();
  if (steps_[step].is_driver_jit) {
    options_.on_driver_jit(cat(steps_[step].is_whole ? "" : "for one unit, ", reasons));
  } else {
    front_.loader.log().warn(error.what(), ". Trying ", next.way->routed.image().name(), " by route ",
                             route_name(next.way->routed.route()));
  }
}

bool LoadedModule::keep_units() {
  const Lock loading(load_mutex_);
  keeps_units_ = true;
  return &routed() == &ways_.at(0).routed;
}

void LoadedModule::unload() {
  if (upgraded_) upgraded_->unload();
  const Lock loading(load_mutex_);
  for (const Unit& unit : units_) options_.destination.unload(driver(), unit.handle);
  units_.clear();
}

void LoadedModule::supersede() {
  const Lock loading(load_mutex_);
  for (const auto& entry : ways_) entry.second.routed.supersede();
}

}  // namespace kpk
