#include "prefetch/work_list.hpp"

#include <algorithm>
#include <span>

namespace kpk {

void WorkList::add_unit(const RoutedModule& module, size_t unit, Priority priority) {
  for (const SharedRecipe& recipe : module.recipes(unit)) {
    if (!recipes_.insert(recipe.get()).second) continue;
    keys_.insert(recipe->key);
    orders_.push_back({recipe, priority, rank_});
  }
}

bool WorkList::add_kernel(const RoutedModule& module, std::string_view kernel, Use use) {
  const std::optional<size_t> unit = module.find_unit(kernel);
  if (!unit) return false;
  if (const RoutedModule* const bound = use == Use::kNow ? module.bound(*unit) : nullptr) {
    add_unit(*bound, bound->unit_count() - 1, priority_);
    return add_kernel(*bound, kernel);
  }
  add_unit(module, *unit, use == Use::kUpgrade ? Priority::kBackground : priority_);
  return true;
}

void WorkList::add_module(const RoutedModule& module) {
  for (size_t unit = 0; unit < module.unit_count(); ++unit) add_unit(module, unit, priority_);
}

void WorkList::add_whole(const RoutedModule& module) {
  add_module({module.workspace(),
              module.module(),
              module.devices(),
              {.choice = module.spec().choice, .is_whole = true},
              RoutedModule::Purpose::kUse,
              module.source()});
}

void WorkList::merge(const std::vector<Order>& orders) {
  for (const Order& order : orders) {
    if (keys_.insert(order.recipe->key).second) orders_.push_back(order);
  }
}

std::vector<Order> list_work(const Request& request, Catalogue& catalogue) {
  WorkList list(Priority::kNeeded);
  catalogue.add_profile(request.profile, list);
  const size_t in_order_of_use = list.orders().size();
  catalogue.add_named(request.kernels, list);
  if (request.rest) {
    list.set_priority(*request.rest);
    catalogue.add_all(list);
  }
  std::vector<Order> orders = list.orders();
  // So the last cores do not end up waiting for one large unit.
  std::ranges::stable_sort(std::span(orders).subspan(in_order_of_use), std::greater(),
                           [](const Order& order) { return order.recipe->predicted_seconds(); });
  return orders;
}

}  // namespace kpk
