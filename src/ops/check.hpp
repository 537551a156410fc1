// The release gate: whether every library can run on every GPU of a list.
#pragma once

#include "ops/cure.hpp"

namespace kpk::ops {

struct CheckOptions {
  Paths paths;
  DeviceFlags device;
  std::string require;              ///< "sass", or empty if PTX will do.
  std::optional<double> max_stall;  ///< In seconds.
  std::vector<std::string> profiles;
};

/// One module on one GPU.
struct Coverage {
  Route route = Route::kNone;
  std::string image;               ///< Or "none".
  std::optional<std::string> gap;  ///< Why it fails the gate, with the remedy.
};

struct CheckResult {
  Survey survey;                                ///< A library that is missing counts as unread.
  std::vector<Verdict> verdicts;                ///< For each GPU.
  std::vector<std::vector<Coverage>> coverage;  ///< By module, then by GPU.
  std::vector<std::string> stalls;              ///< One line for each that is too long.
  std::optional<std::string> cure;
  bool is_ok = false;
};

/// The default rules apply and no cache counts, since a gate must not depend on the machine that runs it.
CheckResult check(const CheckOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
