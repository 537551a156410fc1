#include "base/quantity.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "base/text.hpp"

namespace kpk {
namespace {

struct Scale {
  std::string_view spellings;  // Separated by spaces. "-" stands for no suffix.
  double factor;
};

constexpr std::array<Scale, 9> kSizeScales{{
    {"- b", 1},
    {"k kb", 1e3},
    {"m mb", 1e6},
    {"g gb", 1e9},
    {"t tb", 1e12},
    {"ki kib", 0x1p10},
    {"mi mib", 0x1p20},
    {"gi gib", 0x1p30},
    {"ti tib", 0x1p40},
}};

constexpr std::array<Scale, 5> kAgeScales{{
    {"s sec second seconds", 1},
    {"m min minute minutes", 60},
    {"h hour hours", 3600},
    {"- d day days", 86400},
    {"w week weeks", 604800},
}};

std::optional<uint64_t> parse_scaled(std::string_view written, std::span<const Scale> scales) {
  const std::string text = lower(trim(written));
  if (text == "unlimited") return kUnlimited;
  if (text.empty() || !is_digit(text[0])) return std::nullopt;

  double number = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (parsed.ec != std::errc()) number = HUGE_VAL;
  const std::string_view suffix = parsed.ptr == end ? "-" : trim({parsed.ptr, end});
  for (const Scale& scale : scales) {
    const auto spellings = split(scale.spellings, " ");
    if (std::ranges::find(spellings, suffix) == spellings.end() || text.back() == '-') continue;
    const double value = number * scale.factor;
    return value >= 0x1p63 ? kUnlimited : static_cast<uint64_t>(value);
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> parse_size(std::string_view text) { return parse_scaled(text, kSizeScales); }

std::optional<uint64_t> parse_age(std::string_view text) { return parse_scaled(text, kAgeScales); }

std::string format_size(uint64_t bytes) {
  if (bytes == kUnlimited) return "unlimited";
  if (bytes < 1024) return cat(bytes, " B");
  auto value = static_cast<double>(bytes) / 1024;
  for (const char* unit : {" KiB", " MiB", " GiB"}) {
    if (value < 1024) return format_fixed(value, 1) + unit;
    value /= 1024;
  }
  return format_fixed(value, 1) + " TiB";
}

std::string format_duration(Seconds duration) {
  const double seconds = duration.count();
  if (seconds < 1) return format_fixed(seconds * 1000, 0) + " ms";
  if (seconds < 60) return format_fixed(seconds, 1) + " s";
  const auto whole = static_cast<uint64_t>(seconds);
  return cat(whole / 60, " min ", whole % 60, " s");
}

}  // namespace kpk
