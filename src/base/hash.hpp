#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace kpk {

/// XXH3-128. It names content and detects damage; it does not detect tampering.
struct Hash128 {
  uint64_t low = 0;
  uint64_t high = 0;

  std::string hex() const;
  auto operator<=>(const Hash128&) const = default;
};

Hash128 hash128(std::string_view bytes);

/// XXH3-64.
uint64_t checksum(std::string_view bytes);

}  // namespace kpk
