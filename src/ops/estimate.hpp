// What compiling should take. It comes from a model and not from a trial, so that the machine's load has no part in it.
#pragma once

#include "ops/survey.hpp"
#include "package/line_index.hpp"

namespace kpk::ops {

struct Cost {
  uint64_t units = 0;
  double cpu_seconds = 0;
  double longest_seconds = 0;

  double wall_seconds(unsigned jobs) const { return std::max(longest_seconds, cpu_seconds / jobs); }
  void add(const Cost& other);
};

struct ModuleCost {
  Cost all;
  Cost profiled;
  /// Of the profile's units, or without a profile of all: those that kpack would not find in a cache.
  Cost uncached;
};

struct ColdStart {
  std::vector<ModuleCost> modules;
  Cost all;
  Cost profiled;
};

/// Needs no GPU, whichever compiler a device would use.
class Estimator {
 public:
  enum class Effort {
    kScanAll,
    kSampleLarge,  ///< Where that would take many seconds, and there is no profile, it scans a part of each file.
  };
  /// One module on one GPU.
  struct Subject {
    Choice choice;  ///< It costs nothing unless this compiles.
    bool may_be_cached = false;
  };

  Estimator(Loader& loader, const Survey& survey, Profile profile, Effort effort, const Steps& steps);

  /// There is a subject for each of the survey's modules.
  ColdStart cold_start(const Device& device, const std::vector<Subject>& subjects);

 private:
  std::vector<size_t> modules_to_scan(const std::vector<Subject>& subjects) const;
  ModuleCost cost_of(size_t module, const Device& device, const Subject& subject,
                     const std::shared_ptr<PtxSource>& source) const;

  Loader& loader_;
  const Survey& survey_;
  const LineIndex profile_;
  const Effort effort_;
  const Steps& steps_;
  Workspace workspace_;
  std::map<const Image*, std::shared_ptr<PtxSource>> sources_;  ///< GPUs often get the same PTX.
};

}  // namespace kpk::ops
