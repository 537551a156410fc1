// The release gate: whether every module can run on every GPU of a list.
#pragma once

#include "ops/survey.hpp"

namespace kpk::ops {

struct CheckOptions {
  Paths paths;
  DeviceFlags device;
  std::string require;  ///< "sass", or empty if PTX will do.
};

/// One module on one GPU.
struct Coverage {
  Route route = Route::kNone;
  std::string image;               ///< Or "none".
  std::optional<std::string> gap;  ///< Why it fails the gate, with the remedy.
};

struct CheckResult {
  Survey survey;  ///< A library that is missing counts as unread.
  std::vector<Device> devices;
  std::vector<std::vector<Coverage>> coverage;  ///< By module, then by device.
  bool is_ok = false;
};

/// The default rules apply, since a gate must not depend on the machine's KPACK_POLICY or KPACK_COMPILER.
CheckResult check(const CheckOptions& options, const Settings& settings);

}  // namespace kpk::ops
