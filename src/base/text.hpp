#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kpk {

namespace detail {
inline void append(std::string& out, std::string_view part) { out += part; }
inline void append(std::string& out, char part) { out += part; }
template <std::integral Number>
void append(std::string& out, Number part) {
  out += std::to_string(part);
}
}  // namespace detail

/// Joins strings, characters and integers.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  (detail::append(out, parts), ...);
  return out;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string out;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) out += separator;
    out += part;
    first = false;
  }
  return out;
}

// These ignore the locale, which belongs to the host program.
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_hex_digit(char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); }
constexpr bool is_word_char(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }

constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Removes `prefix` if `text` starts with it, and says whether it did.
bool consume_prefix(std::string_view& text, std::string_view prefix);

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
/// As text.find(), and several times faster for a long `part` whose first character is common.
size_t find_text(std::string_view text, std::string_view part, size_t at = 0);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// The non-empty pieces between any of the `separators`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// Empty unless all of `text` is a decimal number that fits.
std::optional<uint64_t> parse_number(std::string_view text);

/// With a decimal point in every locale.
std::string format_fixed(double value, int decimals);

/// "1 kernel", "2 kernels".
std::string count_of(uint64_t count, std::string_view noun);

/// Text from a file, made safe for a terminal and cut to `limit` characters.
std::string printable(std::string_view text, size_t limit = std::string::npos);

/// The same for text whose line feeds are kpack's own.
std::string printable_lines(std::string_view text);

/// A text file's contents without a byte order mark. UTF-16 is converted into `storage`.
std::string_view decode_text(std::string_view file, std::string& storage);

/// How many characters must be added, removed or replaced to make one of the other.
size_t edit_distance(std::string_view a, std::string_view b);

/// Shell-style matching with `*`, `?` and `[...]`.
bool glob_matches(const std::string& pattern, const std::string& text);

}  // namespace kpk
