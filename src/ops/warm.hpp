// Fills a cache, a seed or a remote cache ahead of a program's start, or checks that one is filled.
#pragma once

#include "ops/survey.hpp"

namespace kpk::ops {

struct WarmOptions {
  Paths paths;
  DeviceFlags device;
  std::vector<std::string> kernels;  ///< Globs. With none of these and no profile, every kernel is meant.
  std::vector<std::string> profiles;
  std::string seed;         ///< A folder to use in place of the cache.
  bool from_cache = false;  ///< Copy into the seed what the cache has, and compile only the rest.
};

struct WarmResult {
  kpk_counts counts{};
  size_t unknown_names = 0;  ///< Of the profiles, those that match no kernel.
  bool is_stored = false;    ///< The cache has taken every unit.
  double seconds = 0;
  std::vector<Error> errors;
  Omissions omissions;
};

WarmResult warm(const WarmOptions& options, Settings settings, const Steps& steps);

struct WarmCheck {
  uint64_t units = 0;
  uint64_t missing = 0;  ///< Those that a start would compile.
  size_t unknown_names = 0;
  size_t stale_names = 0;     ///< Those that their library lacks, or lacks for one of the GPUs.
  std::vector<Error> errors;  ///< Other reasons why a start may compile.
  Omissions omissions;
};

/// Compiles and stores nothing.
WarmCheck check_warm(const WarmOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
