// Says for each GPU how each module reaches it, and what a cold start would cost. It compiles nothing.
#pragma once

#include "ops/verdict.hpp"

namespace kpk::ops {

struct ExplainOptions {
  Paths paths;
  DeviceFlags device;
  std::vector<std::string> profiles;
};

/// One module on one GPU.
struct ModuleRoute {
  Route route = Route::kNone;
  std::optional<std::string> image;
  std::string reason;
  bool is_for_other_gpus = false;
  std::vector<std::string> remarks;  ///< What a reader should know beyond the route.
};

struct DeviceExplanation {
  Device device;
  Verdict verdict;
  ColdStart start;
  std::vector<ModuleRoute> modules;  ///< In the survey's order.
};

struct Explanation {
  Survey survey;
  bool has_profile = false;
  unsigned jobs = 1;  ///< The workers that a cold start would have.
  std::vector<DeviceExplanation> devices;
};

Explanation explain(const ExplainOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
