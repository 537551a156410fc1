#include "engine/recipe.hpp"

#include <algorithm>

#include "package/spelling.hpp"

namespace kpk {

std::string Recipe::describe() const {
  if (!label.empty()) return cat(label, " in ", printable(module));
  const std::vector<std::string>& kernels = options.kernels;
  const std::string what = kernels.empty() ? "the variables" : printable(short_name(kernels[0]), 200);
  return cat(what, kernels.size() > 1 ? cat(" and ", kernels.size() - 1, " more") : "", " in ", printable(module));
}

void sort_longest_first(Recipes& recipes) {
  std::ranges::stable_sort(recipes, std::greater(), &Recipe::predicted_seconds);
}

}  // namespace kpk
