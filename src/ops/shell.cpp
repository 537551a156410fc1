#include "ops/shell.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "os/conventions.hpp"
#include "os/paths.hpp"

namespace kpk::ops {

std::string shell_word(std::string_view text) {
  const bool is_plain = std::ranges::all_of(
      text, [](char c) { return is_letter(c) || is_digit(c) || contains("_.+-,:@", {&c, 1}) || has_folder({&c, 1}); });
  if (is_plain) return std::string(text);
  if (!kHasPosixShell) return cat('"', printable(text), '"');  // No path on Windows holds one.
  return cat('\'', replace_all(printable(text), "'", "'\\''"), '\'');
}

}  // namespace kpk::ops
