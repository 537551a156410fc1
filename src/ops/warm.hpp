// Fills a cache, a seed or a remote cache ahead of a program's start, or checks that one is filled.
#pragma once

#include "ops/survey.hpp"

namespace kpk::ops {

struct WarmOptions {
  Paths paths;
  DeviceFlags device;
  std::vector<std::string> kernels;  ///< Globs. With none of these and no profile, every kernel is meant.
  std::vector<std::string> profiles;
  std::string seed;  ///< A folder to use in place of the cache.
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
  size_t stale_names = 0;  ///< The unknown ones that cannot be of other libraries, nor of code in memory.
  Omissions omissions;
};

/// Compiles and stores nothing.
WarmCheck check_warm(const WarmOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
