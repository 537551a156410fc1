#pragma once

#include <kpack/kpack.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "engine/scheduler.hpp"

namespace kpk {

using Progress = kpk_progress;

/// What a job shows of itself. A finished unit may start again: after a transient failure, or if the driver refuses
/// what the cache gave.
struct UnitStatus {
  enum class State { kIdle, kQueued, kCompiling, kCompiled, kCached, kFailed };

  /// False for work that is waited for but is no unit: a scan, or the variables that no kernel reaches.
  const bool counted = true;
  const double predicted_seconds = 0;
  const std::string label;  ///< A kernel's mangled name.

  State state KPK_GUARDED_BY(schedule_mutex) = State::kIdle;
  bool needed KPK_GUARDED_BY(schedule_mutex) = false;
  /// Somebody came to wait for it after the loader had been ready.
  bool late KPK_GUARDED_BY(schedule_mutex) = false;
  /// Another process had its lease at the last look.
  bool elsewhere KPK_GUARDED_BY(schedule_mutex) = false;
  /// Its kernels are to come another way, so a failure of this job no longer matters.
  bool superseded KPK_GUARDED_BY(schedule_mutex) = false;
  Clock::time_point started KPK_GUARDED_BY(schedule_mutex);
  double seconds KPK_GUARDED_BY(schedule_mutex) = 0;
  std::optional<Error> error KPK_GUARDED_BY(schedule_mutex);

  bool finished() const KPK_REQUIRES(schedule_mutex) { return state >= State::kCompiled; }
};

/// Progress over a set of units. The counts are derived from the units' states whenever they are asked for.
class Tracker {
 public:
  enum class Scope {
    kFixed,  ///< A warm-up: its units count until they finish.
    kOpen,   ///< A loader: units come at any time, and count only while somebody wants them.
  };
  enum class Goal { kDone, kReady };

  /// `executor` runs the units, on up to `jobs` CPUs.
  Tracker(Scope scope, const Executor& executor, unsigned jobs) : scope_(scope), executor_(executor), jobs_(jobs) {}

  void add(std::shared_ptr<const UnitStatus> status) KPK_REQUIRES(schedule_mutex);
  bool reached(Goal goal) KPK_REQUIRES(schedule_mutex);

  /// Whether the needed work is done now, or was at an earlier call.
  bool has_been_ready() KPK_REQUIRES(schedule_mutex) { return was_ready_ = was_ready_ || reached(Goal::kReady); }

  Progress progress(Clock::time_point now = Clock::now()) KPK_EXCLUDES(schedule_mutex);

  /// Of the units that have failed, or of the needed ones among them.
  std::vector<Error> errors(Goal goal) KPK_EXCLUDES(schedule_mutex);

  bool paused KPK_GUARDED_BY(schedule_mutex) = false;
  bool cancelled KPK_GUARDED_BY(schedule_mutex) = false;
  /// Raise it to have a report made of something that the progress itself does not show.
  uint64_t revision KPK_GUARDED_BY(schedule_mutex) = 0;

 private:
  struct Member {
    std::shared_ptr<const UnitStatus> status;
    bool came_finished;  ///< It then counts as cached, whoever compiled it.
  };
  /// Sums over finished units.
  struct Finished {
    kpk_counts needed{};
    kpk_counts background{};
    uint64_t compiled_late = 0;
    double cost = 0;
    // Of the compiled ones.
    double predicted_seconds = 0;
    double measured_seconds = 0;

    void add(const Member& member) KPK_REQUIRES(schedule_mutex);
  };

  bool is_pending(const UnitStatus& unit) const KPK_REQUIRES(schedule_mutex);
  void forget_departed() KPK_REQUIRES(schedule_mutex);
  Progress measure(Clock::time_point now, std::vector<std::string>& compiling) KPK_REQUIRES(schedule_mutex);

  const Scope scope_;
  const Executor& executor_;
  const unsigned jobs_;

  std::vector<Member> members_ KPK_GUARDED_BY(schedule_mutex);
  Finished departed_ KPK_GUARDED_BY(schedule_mutex);  ///< The units whose jobs no longer exist.
  size_t forget_at_ KPK_GUARDED_BY(schedule_mutex) = 0;
  size_t last_pending_ KPK_GUARDED_BY(schedule_mutex) = 0;  ///< Where reached() looks first.
  bool was_ready_ KPK_GUARDED_BY(schedule_mutex) = false;

  // The current stretch of work, which for a loader begins anew after each finish.
  Clock::time_point started_ KPK_GUARDED_BY(schedule_mutex) = Clock::now();
  std::optional<Clock::time_point> ended_ KPK_GUARDED_BY(schedule_mutex);
  double earlier_cost_ KPK_GUARDED_BY(schedule_mutex) = 0;
  double fraction_ KPK_GUARDED_BY(schedule_mutex) = 0;
};

}  // namespace kpk
