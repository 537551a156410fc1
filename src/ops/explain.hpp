// Says for each GPU how each module reaches it, and what a cold start would cost. It compiles nothing.
#pragma once

#include "ops/cure.hpp"

namespace kpk::ops {

struct ExplainOptions {
  Paths paths;
  DeviceFlags device;
  std::vector<std::string> profiles;
  bool is_long = false;  ///< Every module is to be shown, and so is scanned.
};

struct Explanation {
  Survey survey;
  Rules rules;
  bool has_profile = false;
  unsigned jobs = 1;              ///< The workers that a cold start would have.
  std::vector<Verdict> verdicts;  ///< For each GPU.
  Cure cure;                      ///< Where everything runs at once, that of the slight compiles that remain.

  /// Why a module takes its route.
  std::string reason_for(const Verdict& verdict, size_t module) const;
  /// What a reader should know beyond that.
  std::vector<std::string> remarks_on(const Verdict& verdict, size_t module) const;
};

Explanation explain(const ExplainOptions& options, Settings settings, const Steps& steps);

/// The profiles that were named, or else those that the files carry.
Profile profile_for(const std::vector<std::string>& named, const Survey& survey, Loader& loader);

}  // namespace kpk::ops
