// The system's own matcher has no [...], and ignores case, so a profile would mean something else here.

#include "base/text.hpp"

namespace kpk {
namespace {

/// Takes one element other than "*" off the front of `pattern`, and says whether `c` matches it.
bool take_element(std::string_view& pattern, char c) {
  const size_t first = pattern.starts_with("[!") || pattern.starts_with("[^") ? 2 : 1;
  const size_t close = pattern[0] == '[' ? pattern.find(']', first + 1) : std::string_view::npos;
  if (close == std::string_view::npos) {
    const bool is_escaped = pattern.size() > 1 && consume_prefix(pattern, "\\");
    const char wanted = pattern[0];
    pattern.remove_prefix(1);
    return wanted == c || (wanted == '?' && !is_escaped);
  }
  bool is_member = false;
  for (std::string_view set = pattern.substr(first, close - first); !set.empty();) {
    const bool is_range = set.size() >= 3 && set[1] == '-';
    is_member = is_member || (is_range ? set[0] <= c && c <= set[2] : set[0] == c);
    set.remove_prefix(is_range ? 3 : 1);
  }
  pattern.remove_prefix(close + 1);
  return is_member == (first == 1);
}

}  // namespace

bool glob_matches(const std::string& pattern, const std::string& text) {
  std::string_view rest = pattern;
  // After a mismatch, the latest "*" takes one more character.
  std::optional<std::string_view> after_star;
  size_t star_end = 0;
  for (size_t at = 0; at < text.size();) {
    if (consume_prefix(rest, "*")) {
      after_star = rest;
      star_end = at;
    } else if (!rest.empty() && take_element(rest, text[at])) {
      ++at;
    } else if (after_star) {
      rest = *after_star;
      at = ++star_end;
    } else {
      return false;
    }
  }
  return rest.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace kpk
