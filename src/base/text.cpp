#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/block.hpp"

namespace kpk {
namespace {

/// Surrogates are encoded one by one: only ASCII carries meaning in the files that kpack reads.
std::string utf16_to_utf8(std::string_view bytes, bool big_endian) {
  std::string out;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const unsigned first = static_cast<unsigned char>(bytes[i]);
    const unsigned second = static_cast<unsigned char>(bytes[i + 1]);
    const unsigned code = big_endian ? (first << 8) | second : (second << 8) | first;
    if (code < 0x80) {
      out += static_cast<char>(code);
      continue;
    }
    if (code < 0x800) {
      out += static_cast<char>(0xC0 | (code >> 6));
    } else {
      out += static_cast<char>(0xE0 | (code >> 12));
      out += static_cast<char>(0x80 | ((code >> 6) & 0x3F));
    }
    out += static_cast<char>(0x80 | (code & 0x3F));
  }
  return out;
}

/// The length of the first character if it is valid UTF-8 and cannot steer a terminal or reorder a line; else 0.
size_t harmless_prefix(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7F ? 1 : 0;
  const auto size = static_cast<size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> size);
  for (const char c : text.substr(1, size - 1)) {
    if ((c & 0xC0) != 0x80) return 0;
    code = (code << 6) | (c & 0x3FU);
  }
  constexpr std::array<uint32_t, 5> kLowest{0, 0, 0xA0, 0x800, 0x10000};  // The first also rules out C1 controls.
  const auto within = [&](uint32_t first, uint32_t last) { return code >= first && code <= last; };
  return within(kLowest[size], 0x10FFFF) && !within(0xD800, 0xDFFF) && !within(0x2028, 0x202E) &&
                 !within(0x2066, 0x2069)
             ? size
             : 0;
}

}  // namespace

bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return out;
}

size_t find_text(std::string_view text, std::string_view part, size_t at) {
  const size_t middle = part.size() / 2;
  for (; !part.empty() && at + part.size() + kWindowSize <= text.size(); at += kWindowSize) {
    const auto may_start = [&](size_t number) {
      const char* const block = &text[at + number * kBlockSize];
      return Block::at(block).is(part[0]) & Block::at(block + middle).is(part[middle]);
    };
    const std::array starts{may_start(0), may_start(1), may_start(2), may_start(3)};
    if ((starts[0] | starts[1] | starts[2] | starts[3]).bits() == 0) continue;
    for (uint64_t found = bits_of(starts); found != 0; found &= found - 1) {
      const size_t start = at + static_cast<size_t>(std::countr_zero(found));
      if (text.substr(start).starts_with(part)) return start;
    }
  }
  return text.find(part, at);
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  out.reserve(text.size());
  for (size_t at = 0; (at = find_text(text, from)) != std::string_view::npos;) {
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return out.append(text);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(separators, at), text.size());
    pieces.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::optional<uint64_t> parse_number(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string format_fixed(double value, int decimals) {
  std::array<char, 400> buffer{};  // The largest double has 309 digits.
  const auto result =
      std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, std::chars_format::fixed, decimals);
  return {buffer.data(), result.ptr};
}

std::string count_of(uint64_t count, std::string_view noun) { return cat(count, ' ', noun, count == 1 ? "" : "s"); }

std::string printable(std::string_view text, size_t limit) {
  constexpr std::string_view kEllipsis = "...";
  const bool too_long = text.size() > limit;
  std::string out;
  for (text = too_long ? text.substr(0, limit - std::min(limit, kEllipsis.size())) : text; !text.empty();) {
    const size_t size = harmless_prefix(text);
    out += size > 0 ? text.substr(0, size) : "?";
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  if (too_long) out += kEllipsis;
  return out;
}

std::string printable_lines(std::string_view text) {
  std::string out;
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1))
    out += printable(text.substr(0, end)) + '\n';
  return out + printable(text);
}

std::string_view decode_text(std::string_view file, std::string& storage) {
  const bool big_endian = consume_prefix(file, "\xFE\xFF");
  if (big_endian || consume_prefix(file, "\xFF\xFE")) {
    storage = utf16_to_utf8(file, big_endian);
    return storage;
  }
  consume_prefix(file, "\xEF\xBB\xBF");
  return file;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c == b[j - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace kpk
