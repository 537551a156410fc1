#include "loader/load_rules.hpp"

#include <algorithm>

#include "base/quantity.hpp"
#include "driver/driver.hpp"
#include "os/process.hpp"
#include "ptx/variables.hpp"

namespace kpk {
namespace {

constexpr uint32_t kFirstLazyByDefault = 1202;

bool is_set_to(const char* variable, std::string_view value) {
  return lower(trim(environment_variable(variable).value_or(""))) == value;
}

/// The fewest units whose variables leave less than kLargeVariables to the others.
std::vector<bool> units_with_large_variables(const ptx::Plan& plan) {
  std::vector<std::pair<uint64_t, size_t>> by_size;
  for (size_t i = 0; i < plan.units.size(); ++i) {
    if (plan.units[i].variable_bytes > 0) by_size.emplace_back(plan.units[i].variable_bytes, i);
  }
  std::ranges::sort(by_size);
  std::vector<bool> is_large(plan.units.size());
  uint64_t sum = 0;
  for (const auto& [bytes, unit] : by_size) {
    sum += bytes;
    is_large[unit] = sum >= ptx::kLargeVariables;
  }
  return is_large;
}

}  // namespace

LoadingMode loading_mode() {
  if (is_set_to("CUDA_MODULE_DATA_LOADING", "eager")) return LoadingMode::kEagerByRequest;
  // The variable may have changed since the driver read it.
  CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
  driver().cuModuleGetLoadingMode(&mode);
  if (mode != CU_MODULE_EAGER_LOADING) return LoadingMode::kLazy;
  const bool is_requested = driver().version >= kFirstLazyByDefault || is_set_to("CUDA_MODULE_LOADING", "eager");
  return is_requested ? LoadingMode::kEagerByRequest : LoadingMode::kEagerByDefault;
}

LoadingMode foreseen_loading_mode(uint32_t driver_version) {
  if (is_set_to("CUDA_MODULE_LOADING", "eager") || is_set_to("CUDA_MODULE_DATA_LOADING", "eager"))
    return LoadingMode::kEagerByRequest;
  const bool is_lazy = driver_version >= kFirstLazyByDefault || is_set_to("CUDA_MODULE_LOADING", "lazy");
  return is_lazy ? LoadingMode::kLazy : LoadingMode::kEagerByDefault;
}

bool must_load_all(LoadingMode mode, const Settings& settings) {
  return mode == LoadingMode::kEagerByRequest && settings.deferring != Deferring::kAlways;
}

std::vector<std::string> names_due(const ptx::Plan& plan, ptx::Waiting waiting) {
  const std::vector<bool> is_large = units_with_large_variables(plan);
  std::vector<std::string> names;
  for (size_t i = 0; i < plan.units.size(); ++i) {
    const auto is_due = [&](const std::string& variable) {
      return is_large[i] || (waiting != ptx::Waiting::kNever && !ptx::is_compilers_own(variable));
    };
    const auto add = [&](const ptx::Unit& unit) {
      if (waiting == ptx::Waiting::kForOthers && !unit.kernels.empty()) names.push_back(unit.kernels[0]);
      if (const auto variable = std::ranges::find_if(unit.variables, is_due); variable != unit.variables.end())
        names.push_back(*variable);
    };
    const ptx::Binding* const binding = plan.binding_of(i);
    add(binding != nullptr ? binding->data : plan.units[i]);
    if (binding == nullptr) continue;
    // Where the binding is not used, these names all lead to the one unit. A table's does not always lead to its code.
    for (const ptx::Unit& unit : binding->units) {
      add(unit);
      const auto is_own = [&](const std::string& name) { return !binding->has_data(name) && is_due(name); };
      if (const auto own = std::ranges::find_if(unit.variables, is_own); own != unit.variables.end())
        names.push_back(*own);
    }
  }
  return names;
}

}  // namespace kpk
