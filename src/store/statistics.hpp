#pragma once

#include <array>
#include <string>

#include "os/files.hpp"

namespace kpk {

/// Why a unit had to be compiled. A later reason says more than an earlier one.
enum class Miss {
  kAbsent,         ///< New code, options, target or compiler; or it was evicted.
  kNoCache,        ///< There is none, or it is switched off.
  kOtherCompiler,  ///< Absent, beside a seed that another compiler made.
  kUntrusted,
  kUnreadable,
  kDamaged,
  kRejected,  ///< By the driver.
};
constexpr auto kMissNames = std::to_array<std::string_view>(
    {"absent", "no_cache", "other_compiler", "untrusted", "unreadable", "damaged", "rejected"});
inline std::string_view miss_name(Miss miss) { return kMissNames[static_cast<size_t>(miss)]; }

/// What a cache has done for all the processes that use it.
struct Statistics {
  uint64_t hits = 0;
  uint64_t saved_ms = 0;  ///< What the hits once took to compile.
  std::array<uint64_t, kMissNames.size()> misses{};
  uint64_t failed_stores = 0;
  uint64_t evictions = 0;

  bool operator==(const Statistics&) const = default;
};

/// These never throw. A file that is missing or damaged counts as zeros.
Statistics read_statistics(const std::string& path);
/// Says whether it worked. It waits only briefly for another process.
bool add_statistics(const std::string& path, const Statistics& more, Access access);

}  // namespace kpk
