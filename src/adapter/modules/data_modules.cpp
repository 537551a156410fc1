#include "adapter/modules/data_modules.hpp"

#include <algorithm>

#include "recipes/side_recipes.hpp"

namespace kpk::adapter {

std::optional<size_t> DataModules::unit_of_variable(std::string_view name) const {
  const std::optional<size_t> unit = ptx_.find_unit(name);
  return unit && std::ranges::count(ptx_.plan()->units[*unit].variables, name) > 0 ? unit : std::nullopt;
}

std::optional<Recipes> DataModules::recipes_for(std::string_view name) {
  const std::optional<size_t> unit = unit_of_variable(name);
  if (!unit) return std::nullopt;
  Lock lock(mutex_);
  if (const auto known = data_modules_.find(*unit); known != data_modules_.end())
    return known->second != nullptr ? std::optional(Recipes()) : std::nullopt;
  lock.unlock();
  const Recipes recipes = recipes_of(*unit);
  return recipes.empty() ? std::nullopt : std::optional(recipes);
}

/// It keeps them, so that the engine keeps what has been compiled ahead.
Recipes DataModules::recipes_of(size_t unit) {
  Recipes recipes = data_module_recipes(ptx_, unit);
  const Lock lock(mutex_);
  if (!recipes.empty()) recipes_[unit] = recipes;
  return recipes;
}

/// Null if the variables have to lie with their kernels.
void* DataModules::load_data_module(size_t unit, std::string_view variable) {
  try {
    const Recipes recipes = recipes_of(unit);
    if (recipes.empty()) return nullptr;
    const UnitCode code = wait_for_code(front_.loader.engine(), recipes);
    if (code.cubin->variables.empty() || !code_.keep_units()) return nullptr;
    const Hold watch = code_.watch_load()(variable);
    return Destination().load(driver(), code, "variables");
  } catch (const Error& error) {
    front_.loader.log().debug("keeping variables with their kernels: ", error.what());
    return nullptr;
  }
}

void* DataModules::module_of(std::string_view variable) {
  const std::optional<size_t> unit = unit_of_variable(variable);
  if (!unit) return nullptr;
  Lock lock(mutex_);
  if (const auto known = data_modules_.find(*unit); known != data_modules_.end()) return known->second;
  lock.unlock();
  void* const loaded = load_data_module(*unit, variable);
  const auto is_cached = [&](const SharedRecipe& recipe) {
    return front_.loader.engine().has_code(*recipe, Engine::Check::kExists);
  };
  const bool costs_compile = loaded == nullptr && !std::ranges::all_of(ptx_.recipes(*unit), is_cached);
  lock.lock();
  if (costs_compile) inseparable_.insert(*unit);
  void* const data_module = data_modules_.try_emplace(*unit, loaded).first->second;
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
  const Lock lock(mutex_);
  return unit && data_modules_[*unit] != nullptr;
}

LoadedModule::Place DataModules::locate(std::string_view kernel, CUcontext context) {
  const size_t unit = *ptx_.find_unit(kernel);
  Lock lock(mutex_);
  auto* const data_module = static_cast<CUlibrary>(data_modules_.at(unit));
  std::shared_ptr<LoadedModule> bound = bound_[{context, unit}];
  lock.unlock();
  if (!bound) {
    Destination destination{context};
    for (const std::string& name : compiled_variables(ptx_, unit)) {
      CUdeviceptr address = 0;
      size_t size = 0;
      driver().check(driver().cuLibraryGetGlobal(&address, &size, data_module, name.c_str()),
                     "find " + printable(name));
      destination.variables[name] = address;
    }
    bound = std::make_shared<LoadedModule>(
        front_, ptx_.module(), std::vector{find_device(-1)},
        LoadedModule::Options{.destination = std::move(destination), .watch_load = code_.watch_load()},
        front_.loader.settings().rules);
    lock.lock();
    std::shared_ptr<LoadedModule>& kept = bound_[{context, unit}];
    if (!kept) kept = bound;  // Otherwise another thread has been quicker.
    bound = kept;
    lock.unlock();
  }
  return *bound->locate(kernel);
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
    if (module) module->unload();
  }
  for (const auto& [unit, data_module] : data_modules) {
    if (data_module != nullptr) Destination().unload(driver(), data_module);
  }
}

}  // namespace kpk::adapter
