#include "adapter/deferred/data_modules.hpp"

#include <algorithm>

#include "loader/load_rules.hpp"
#include "ptx/variables.hpp"

namespace kpk::adapter {
namespace {

/// Whether the code takes all its addresses from one table, and the driver loads that code as it is. From sm_100 on, a
/// cubin also has a second form, from which the driver may make the code again.
bool can_bind(const RoutedModule::Target& target) {
  constexpr uint32_t kFirstWithSecondForm = 100;
  constexpr uint32_t kFirstToolkit = 1300;
  const auto moves_addresses = [](const std::string& option) {
    return contains(option, "position-independent") || contains(option, "relocs") || contains(option, "debug") ||
           contains(option, "sanitize") || contains(option, "Ofast") || contains(option, "opt-level=0");
  };
  const CompilerFacts facts = target.compiler->facts();
  return facts.is_built_in && target.equivalents.empty() && facts.toolkit >= kFirstToolkit &&
         target.options.target.number < kFirstWithSecondForm &&
         std::ranges::none_of(target.options.ptxas, moves_addresses);
}

std::vector<std::string> compiled_variables(const RoutedModule& module, size_t unit) {
  std::vector<std::string> names;
  for (const std::string& name : module.plan()->units[unit].variables) names.push_back(module.compiled_name(name));
  return names;
}

}  // namespace

Jobs VariableHomes::jobs_for(JobTable& table, const RoutedModule& module, size_t unit) {
  const ptx::Unit& planned = module.plan()->units[unit];
  // The kernels bring a copy of the variables along, for which there may be no room by then.
  if (planned.variables.empty() || planned.kernels.empty() || has_large_variables(planned) ||
      module.image().needs_link() || !std::ranges::all_of(module.targets(), can_bind) ||
      std::ranges::all_of(module.jobs(unit), &Job::seems_available)) {
    return {};
  }
  const auto read_text = [source = module.source(), unit, names = compiled_variables(module, unit)] {
    return SharedBytes::own(ptx::variables_alone(source->read(unit).view, names));
  };
  Jobs jobs;
  for (const RoutedModule::Target& target : module.targets()) {
    UnitSpec spec{.key = target.compiler->key_for(hash128("variables of " + planned.hash.hex()), target.options),
                  .compiler = target.compiler,
                  .options = target.options,
                  .read_text = read_text,
                  .module = module.module().name,
                  .data_bytes = planned.data_bytes};
    jobs.push_back(table.find_or_add(std::move(spec), target.ordinal));
  }
  return jobs;
}

std::optional<size_t> VariableHomes::unit_of_variable(std::string_view name) const {
  const std::optional<size_t> unit = ptx_.find_unit(name);
  return unit && std::ranges::count(ptx_.plan()->units[*unit].variables, name) > 0 ? unit : std::nullopt;
}

std::optional<Jobs> VariableHomes::jobs_for(std::string_view name) {
  const std::optional<size_t> unit = unit_of_variable(name);
  if (!unit) return std::nullopt;
  Lock lock(mutex_);
  if (const auto known = homes_.find(*unit); known != homes_.end())
    return known->second != nullptr ? std::optional(Jobs()) : std::nullopt;
  lock.unlock();
  const Jobs jobs = jobs_for(table_, ptx_, *unit);
  return jobs.empty() ? std::nullopt : std::optional(jobs);
}

/// Null if the variables have to lie with their kernels.
void* VariableHomes::load_home(size_t unit, std::string_view variable) {
  try {
    const Jobs jobs = jobs_for(table_, ptx_, unit);
    if (jobs.empty()) return nullptr;
    const UnitCode code = wait_for_code(jobs);
    if (code.cubin->variables.empty() || !code_.keep_units()) return nullptr;
    const std::shared_ptr<void> watch = code_.watch_load()(variable);
    return Destination().load(driver(), code, "variables");
  } catch (const Error& error) {
    table_.engine().log().debug("keeping variables with their kernels: ", error.what());
    return nullptr;
  }
}

void* VariableHomes::home_of(std::string_view variable) {
  const std::optional<size_t> unit = unit_of_variable(variable);
  if (!unit) return nullptr;
  Lock lock(mutex_);
  if (const auto known = homes_.find(*unit); known != homes_.end()) return known->second;
  lock.unlock();
  void* const loaded = load_home(*unit, variable);
  const bool costs_compile = loaded == nullptr && !std::ranges::all_of(ptx_.jobs(*unit), &Job::seems_available);
  lock.lock();
  if (costs_compile) inseparable_.insert(*unit);
  void* const home = homes_.try_emplace(*unit, loaded).first->second;
  lock.unlock();
  if (loaded != nullptr && loaded != home) Destination().unload(driver(), loaded);
  return home;
}

bool VariableHomes::may_be_apart(size_t unit) {
  const Lock lock(mutex_);
  return !inseparable_.contains(unit);
}

bool VariableHomes::is_apart(std::string_view kernel) {
  const std::optional<size_t> unit = ptx_.find_unit(kernel);
  const Lock lock(mutex_);
  return unit && homes_[*unit] != nullptr;
}

LoadedModule::Place VariableHomes::locate(std::string_view kernel, CUcontext context) {
  const size_t unit = *ptx_.find_unit(kernel);
  Lock lock(mutex_);
  auto* const home = static_cast<CUlibrary>(homes_.at(unit));
  std::shared_ptr<LoadedModule> bound = bound_[{context, unit}];
  lock.unlock();
  if (!bound) {
    Destination destination{context};
    for (const std::string& name : compiled_variables(ptx_, unit)) {
      CUdeviceptr address = 0;
      size_t size = 0;
      driver().check(driver().cuLibraryGetGlobal(&address, &size, home, name.c_str()), "find " + printable(name));
      destination.variables[name] = address;
    }
    bound = std::make_shared<LoadedModule>(
        table_, ptx_.module(), std::vector{find_device(-1)},
        LoadedModule::Options{.destination = std::move(destination), .watch_load = code_.watch_load()},
        table_.engine().settings().rules);
    lock.lock();
    std::shared_ptr<LoadedModule>& kept = bound_[{context, unit}];
    bound = kept = kept ? kept : bound;
    lock.unlock();
  }
  return *bound->locate(kernel);
}

void VariableHomes::forget(CUcontext ended) {
  const Lock lock(mutex_);
  std::erase_if(bound_, [&](const auto& entry) { return entry.first.first == ended; });
}

void VariableHomes::unload() {
  Lock lock(mutex_);
  const auto bound = std::exchange(bound_, {});
  const auto homes = std::exchange(homes_, {});
  lock.unlock();
  for (const auto& [where, module] : bound) {
    const ScopedContext current(where.first);
    if (module) module->unload();
  }
  for (const auto& [unit, home] : homes) {
    if (home != nullptr) Destination().unload(driver(), home);
  }
}

}  // namespace kpk::adapter
