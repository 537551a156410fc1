#pragma once

#include <set>

#include "loader/loader.hpp"
#include "ops/steps.hpp"
#include "select/route.hpp"

namespace kpk::ops {

/// What compiling some units should take with an empty cache. It comes from a model and not from a sample, so that the
/// machine's load has no part in it.
struct Cost {
  uint64_t units = 0;
  double cpu_seconds = 0;
  double longest_seconds = 0;

  double wall_seconds(unsigned jobs) const { return std::max(longest_seconds, cpu_seconds / jobs); }
  void add(const Cost& other);
};

struct ColdStart {
  std::vector<Cost> by_module;
  Cost all;
  Cost profiled;
  std::set<size_t> profiled_modules;
};

/// Needs no GPU, whichever compiler the device would use.
ColdStart estimate_cold_start(Loader& loader, const std::vector<Module>& modules, const Device& device,
                              const Profile& profile, const Steps& steps);

}  // namespace kpk::ops
