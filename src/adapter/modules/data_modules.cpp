#include "adapter/modules/data_modules.hpp"

#include <algorithm>

#include "driver/copy.hpp"
#include "recipes/side_recipes.hpp"

namespace kpk::adapter {

DataModules::Bound::Bound(Front& front, const Module& module, const LoadedModule::Options& options)
    : addresses(options.destination.variables),
      code(front, module, {find_device(-1)}, options, front.loader.settings().rules) {}

std::optional<size_t> DataModules::unit_of_variable(std::string_view name) const {
  const std::optional<size_t> unit = ptx_.find_unit(name);
  return unit && std::ranges::count(ptx_.plan()->units[*unit].variables, name) > 0 ? unit : std::nullopt;
}

std::optional<Recipes> DataModules::recipes_for(std::string_view name) {
  const std::optional<size_t> unit = ptx_.find_unit(name);
  const RoutedModule* const finer = unit ? ptx_.bound(*unit) : nullptr;
  const bool is_variable = unit_of_variable(name).has_value();
  if (finer == nullptr && !is_variable) return std::nullopt;
  Lock lock(mutex_);
  const auto known = data_modules_.find(*unit);
  const bool is_settled = known != data_modules_.end();
  if (is_settled && known->second == nullptr) return std::nullopt;
  lock.unlock();

  Recipes recipes = is_settled ? Recipes() : recipes_of(*unit);
  if (!is_settled && recipes.empty()) return std::nullopt;
  const std::optional<size_t> own = finer != nullptr ? finer->find_unit(name) : std::nullopt;
  if (own && (!is_variable || needs_of(name) == Needs::kAddress))
    std::ranges::copy(finer->recipes(*own), std::back_inserter(recipes));
  return recipes;
}

/// It keeps them, so that the engine keeps what has been compiled ahead.
Recipes DataModules::recipes_of(size_t unit) {
  Recipes recipes = data_module_recipes(ptx_, unit);
  const Lock lock(mutex_);
  if (!recipes.empty()) recipes_[unit] = recipes;
  return recipes;
}

/// Null if the variables have to lie with their kernels.
void* DataModules::load_data_module(size_t unit, std::string_view name) {
  try {
    const Recipes recipes = recipes_of(unit);
    if (recipes.empty()) return nullptr;
    const UnitCode code = wait_for_code(front_.loader.engine(), recipes);
    if (code.cubin->variables.empty() || !code_.keep_units()) return nullptr;
    const Hold watch = code_.watch_load()(name);
    return Destination().load(driver(), code, "variables");
  } catch (const Error& error) {
    front_.loader.log().debug("keeping variables with their kernels: ", error.what());
    return nullptr;
  }
}

void* DataModules::module_of(std::string_view variable) {
  const std::optional<size_t> unit = unit_of_variable(variable);
  return unit ? settle(*unit, variable) : nullptr;
}

void* DataModules::settle(size_t unit, std::string_view name) {
  Lock lock(mutex_);
  if (const auto known = data_modules_.find(unit); known != data_modules_.end()) return known->second;
  lock.unlock();
  void* const loaded = load_data_module(unit, name);
  const auto is_cached = [&](const SharedRecipe& recipe) {
    return front_.loader.engine().has_code(*recipe, Engine::Check::kExists);
  };
  const bool costs_compile = loaded == nullptr && !std::ranges::all_of(ptx_.recipes(unit), is_cached);
  lock.lock();
  if (costs_compile) inseparable_.insert(unit);
  void* const data_module = data_modules_.try_emplace(unit, loaded).first->second;
  lock.unlock();
  if (loaded != nullptr && loaded != data_module) Destination().unload(driver(), loaded);
  return data_module;
}

bool DataModules::may_be_separate(size_t unit) {
  const Lock lock(mutex_);
  return !inseparable_.contains(unit);
}

bool DataModules::settle_separate_variables(std::string_view kernel) {
  const std::optional<size_t> unit = ptx_.find_unit(kernel);
  if (!unit) return false;
  Lock lock(mutex_);
  if (const auto known = data_modules_.find(*unit); known != data_modules_.end()) return known->second != nullptr;
  lock.unlock();
  // In a device link, the data module spares a kernel the compile of all others that share its variables.
  if (const RoutedModule* const finer = ptx_.bound(*unit)) {
    const std::vector<Ticket> meanwhile =
        front_.loader.engine().request(finer->recipes(*finer->find_unit(kernel)), Priority::kDemand);
    return settle(*unit, kernel) != nullptr;
  }
  lock.lock();
  return data_modules_[*unit] != nullptr;
}

DataModules::Needs DataModules::needs_of(std::string_view variable) const {
  const size_t unit = *ptx_.find_unit(variable);
  const RoutedModule* const finer = ptx_.bound(unit);
  if (finer == nullptr || finer->find_unit(variable) == finer->unit_count() - 1) return Needs::kNothing;
  return ptx_.plan()->binding_of(unit)->has_data(variable) ? Needs::kContents : Needs::kAddress;
}

const std::string* DataModules::kernel_beside(std::string_view variable) const {
  const RoutedModule& finer = *ptx_.bound(*ptx_.find_unit(variable));
  const std::vector<std::string>& kernels = finer.plan()->units[*finer.find_unit(variable)].kernels;
  return kernels.empty() ? nullptr : kernels.data();
}

std::shared_ptr<DataModules::Bound> DataModules::bound_in(CUcontext context, size_t unit) {
  Lock lock(mutex_);
  auto* const data_module = static_cast<CUlibrary>(data_modules_.at(unit));
  if (const auto known = bound_.find({context, unit}); known != bound_.end()) return known->second;
  lock.unlock();

  LoadedModule::Options options;
  options.destination.context = context;
  options.watch_load = code_.watch_load();
  if (ptx_.bound(unit) != nullptr) options.bound_unit = unit;
  for (const std::string& name : compiled_variables(ptx_, unit)) {
    CUdeviceptr address = 0;
    size_t size = 0;
    if (context != nullptr) {
      driver().check(driver().cuLibraryGetGlobal(&address, &size, data_module, name.c_str()),
                     "find " + printable(name));
    }
    options.destination.variables[name] = address;
  }
  auto made = std::make_shared<Bound>(front_, ptx_.module(), options);
  lock.lock();
  return bound_.try_emplace({context, unit}, std::move(made)).first->second;  // Another thread may have been quicker.
}

/// A unit's own copy of a table is never used, but it is where the driver has put the functions' addresses.
void DataModules::fill_tables(Bound& bound, const LoadedModule::Unit& loaded, std::string_view name) {
  const size_t unit = *loaded.routed->find_unit(name);
  const Lock lock(bound.fill_mutex);
  if (bound.filled.contains(unit)) return;
  std::vector<DeviceCopy> copies;
  for (const std::string& variable : loaded.routed->plan()->units[unit].variables) {
    const auto table = bound.addresses.find(variable);
    if (table == bound.addresses.end()) continue;
    DeviceCopy& copy = copies.emplace_back(DeviceCopy{.to = table->second});
    driver().check(
        driver().cuModuleGetGlobal(&copy.from, &copy.bytes, static_cast<CUmodule>(loaded.handle), variable.c_str()),
        "find " + printable(variable));
  }
  copy_on_device(copies);
  bound.filled.insert(unit);
}

LoadedModule::Place DataModules::locate(std::string_view name, CUcontext context) {
  const size_t unit = *ptx_.find_unit(name);
  const std::shared_ptr<Bound> bound = bound_in(context, unit);
  LoadedModule::Place place = *bound->code.locate(name);
  if (context != nullptr && ptx_.bound(unit) != nullptr) fill_tables(*bound, *place.unit, name);
  return place;
}

void DataModules::forget(CUcontext ended) {
  const Lock lock(mutex_);
  std::erase_if(bound_, [&](const auto& entry) { return entry.first.first == ended; });
}

void DataModules::unload() {
  Lock lock(mutex_);
  const auto bound = std::exchange(bound_, {});
  const auto data_modules = std::exchange(data_modules_, {});
  lock.unlock();
  for (const auto& [where, module] : bound) {
    const ScopedContext current(where.first);
    module->code.unload();
  }
  for (const auto& [unit, data_module] : data_modules) {
    if (data_module != nullptr) Destination().unload(driver(), data_module);
  }
}

}  // namespace kpk::adapter
