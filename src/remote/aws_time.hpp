#pragma once

#include <chrono>
#include <iomanip>
#include <optional>
#include <sstream>

#include "base/text.hpp"

namespace kpk::remote {

/// From "2026-05-29T00:21:43Z", perhaps with fractions of a second or an offset. Empty if it is no such time.
inline std::optional<std::chrono::sys_seconds> parse_time(const std::string& text) {
  using namespace std::chrono;
  std::istringstream input(text);
  input.imbue(std::locale::classic());
  std::tm parts{.tm_sec = -1};  // Some libraries take a text that ends early for a whole one.
  if (!(input >> std::get_time(&parts, "%Y-%m-%dT%H:%M:%S")) || parts.tm_sec < 0) return std::nullopt;
  const sys_seconds local = sys_days(year(1900 + parts.tm_year) / (parts.tm_mon + 1) / parts.tm_mday) +
                            hours(parts.tm_hour) + minutes(parts.tm_min) + seconds(parts.tm_sec);
  const size_t sign = text.find_first_of("+-", text.find('T'));
  if (sign == std::string::npos) return local;
  const std::string digits = replace_all(text.substr(sign + 1), ":", "") + "00";
  const minutes offset =
      hours(parse_number(digits.substr(0, 2)).value_or(0)) + minutes(parse_number(digits.substr(2, 2)).value_or(0));
  return text[sign] == '+' ? local - offset : local + offset;
}

}  // namespace kpk::remote
