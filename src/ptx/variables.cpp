#include "ptx/variables.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "ptx/normalise.hpp"
#include "ptx/outline.hpp"

namespace kpk::ptx {
namespace {

bool is_plain_data(const Item& variable) {
  const auto is_number = [](std::string_view token) { return is_digit(token[0]); };
  return !variable.constant && variable.bytes > 0 && !contains(variable.signature(), ".attribute") &&
         !contains(variable.signature(), ".extern") &&
         std::ranges::all_of(split(variable.body, "={},;- \n"), is_number);
}

}  // namespace

std::string variables_alone(std::string_view text, const std::vector<std::string>& names) {
  const Outline outline = read_outline(text);
  std::set<std::string_view> missing(names.begin(), names.end());
  std::string header;
  std::string variables;
  for (const Item& item : outline.items) {
    if (item.kind == Item::Kind::kCommon) header += cat(item.text, '\n');
    if (item.kind == Item::Kind::kVariable && missing.contains(item.name) && is_plain_data(item)) {
      missing.erase(item.name);
      variables += cat(item.text, '\n');
    }
  }
  const bool is_understood = outline.reason.empty() && outline.more_variables.empty() && !outline.header.debug;
  return is_understood && missing.empty() ? header + variables : header;
}

bool is_compilers_own(std::string_view variable) {
  const auto is_prefix = [&](std::string_view prefix) { return variable.starts_with(prefix); };
  return is_literal_name(variable) ||
         std::ranges::any_of(std::array{"$str", "__cudart_", "__const_", "_ZZ"}, is_prefix);
}

}  // namespace kpk::ptx
