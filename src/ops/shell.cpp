#include "ops/shell.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "os/conventions.hpp"
#include "os/paths.hpp"

namespace kpk::ops {
namespace {

/// Bytes that neither a terminal nor JSON would pass on unchanged go through printf, which any POSIX shell has.
std::string with_octal_escapes(std::string_view text) {
  // A command's output loses the line feeds at its end.
  const std::string_view body = text.substr(0, text.find_last_not_of('\n') + 1);
  std::string format;
  for (const char c : body) {
    const auto byte = static_cast<unsigned char>(c);
    format += is_letter(c) || c == '/' || c == '.' ? cat(c) : cat('\\', byte >> 6, byte >> 3 & 7, byte & 7);
  }
  return cat("\"$(printf '", format, "')", text.substr(body.size()), '"');
}

}  // namespace

std::string shell_word(std::string_view text) {
  const bool is_plain = std::ranges::all_of(
      text, [](char c) { return is_letter(c) || is_digit(c) || contains("_.+-,:@", {&c, 1}) || has_folder({&c, 1}); });
  if (is_plain) return std::string(text);
  if (!kHasPosixShell) return cat('"', printable(text), '"');  // No path on Windows holds one.
  return printable(text) == text ? cat('\'', replace_all(text, "'", "'\\''"), '\'') : with_octal_escapes(text);
}

std::string shell_path(std::string_view path) { return shell_word(cat(path.starts_with('-') ? "./" : "", path)); }

}  // namespace kpk::ops
