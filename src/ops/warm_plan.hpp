// All that a start would compile, as far as its profiles and their recordings tell. `warm` and its check share it.
#pragma once

#include <list>

#include "loader/package.hpp"
#include "nvrtc/programs.hpp"
#include "ops/warm.hpp"
#include "recipes/recorded_module.hpp"

namespace kpk::ops {

class WarmPlan {
 public:
  /// With no GPU at all it only matches the profile's names.
  enum class Gpus { kNamedOrLocal, kNamedOnly };

  WarmPlan(const WarmOptions& options, const Settings& settings, const Steps& steps, Gpus gpus);

  /// A recorded call as it will be made on one GPU.
  struct NvrtcWork {
    nvrtc::Call call;
    Device device;
    bool is_changed = false;  ///< It was recorded for another GPU.
  };

  Loader& loader() { return *loader_; }
  nvrtc::Programs& programs() { return programs_; }
  const Survey& survey() const { return survey_; }
  const Profile& profile() const { return profile_; }
  const std::vector<NvrtcWork>& calls() const { return calls_; }
  /// Adds what the program will compile of the call's answers. `older` is whether for_older_library() has changed it.
  void add_sequel(const NvrtcWork& work, const nvrtc::Answers& answers, bool is_older);
  const std::vector<Order>& orders() const { return orders_.orders(); }

  size_t unknown_names = 0;
  /// Names that a library which was looked at lacks, or lacks for one of the GPUs.
  size_t stale_names = 0;
  /// Why a start may compile all the same.
  std::vector<Error> blind_spots;

 private:
  void read_recordings(const WarmOptions& options);
  std::vector<Device> choose_devices(const WarmOptions& options, Gpus gpus) const;
  Contents index(const std::vector<Device>& devices, const Steps& steps);
  void add_libraries(const Request& request, const Device& device);
  void add_recorded(const RecordedModule& recorded, const Device& device);
  void add_calls(const std::vector<Device>& devices);
  void judge_names(const Paths& paths);

  const std::shared_ptr<Loader> loader_;
  std::vector<nvrtc::Call> recorded_calls_;
  std::list<RecordedModule> recorded_modules_;
  std::vector<std::string> recorded_paths_;
  Survey survey_;
  Profile profile_;
  std::set<std::string> quiet_libraries_;  ///< Followed ones that need no compiler, by stem_of().
  std::vector<size_t> kept_modules_;       ///< For each of the package's modules, its number in the survey.
  std::set<std::string> matched_lines_;    ///< By recorded modules.
  std::set<std::string> unavailable_lines_;
  std::optional<Package> package_;
  std::list<Package> by_device_;          ///< Each without the modules that are for other GPUs.
  nvrtc::Programs programs_{workspace_};  ///< It must outlive the work of the next.
  Workspace workspace_;
  std::vector<NvrtcWork> calls_;
  WorkList orders_{Priority::kNeeded};
};

}  // namespace kpk::ops
