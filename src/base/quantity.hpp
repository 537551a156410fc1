// Sizes and durations as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kpk {

using Clock = std::chrono::steady_clock;
using Deadline = std::optional<Clock::time_point>;  ///< Empty for none.
using Seconds = std::chrono::duration<double>;

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kGiB = uint64_t{1} << 30;
constexpr uint64_t kUnlimited = UINT64_MAX;

/// Bytes from "500M", "10 GB", "1.5GiB" or "unlimited". K, M, G and T count in thousands, and with an
/// "i" in 1024s. Too large a value is kUnlimited; junk and negative values are empty.
std::optional<uint64_t> parse_size(std::string_view text);

/// Seconds from "45s", "30m", "12h", "90d", "2w" or "unlimited". A bare number is days.
std::optional<uint64_t> parse_age(std::string_view text);

std::string format_size(uint64_t bytes);
std::string format_duration(Seconds duration);

}  // namespace kpk
