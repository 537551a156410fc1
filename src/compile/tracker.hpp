// Progress over a set of units. All of it is guarded by the Pool's lock.
#pragma once

#include <kpack/kpack.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/pool.hpp"
#include "support/error.hpp"

namespace kpk {

using Progress = kpk_progress;

/// What a job shows of itself.
struct UnitStatus {
  enum class State { kIdle, kQueued, kCompiling, kCompiled, kCached, kFailed };

  State state = State::kIdle;
  bool needed = false;
  /// Somebody came to wait for it after the loader had been ready.
  bool late = false;
  /// Another process had its lease at the last look.
  bool elsewhere = false;
  /// False for variables that no kernel reaches: they are waited for, but are no unit.
  bool counted = true;
  double predicted_seconds = 0;
  double seconds = 0;
  Clock::time_point started;
  std::string label;  ///< A kernel's mangled name.
  std::optional<Error> error;

  bool finished() const { return state >= State::kCompiled; }
};

class Tracker {
 public:
  enum class Scope {
    kFixed,  ///< A warm-up: its units count until they finish.
    kOpen,   ///< A loader: units come at any time, and count only while somebody wants them.
  };
  enum class Goal { kDone, kReady };

  Tracker(Scope scope, unsigned jobs) : scope_(scope), jobs_(jobs) {}

  void add(Pool::Lock& lock, std::shared_ptr<const UnitStatus> status);
  bool reached(Pool::Lock& lock, Goal goal);

  /// Whether the needed work is done now, or was at an earlier call.
  bool has_been_ready(Pool::Lock& lock) { return was_ready_ = was_ready_ || reached(lock, Goal::kReady); }

  /// Takes the lock itself.
  Progress progress();

  /// Of the units that failed, or of the needed ones among them.
  std::vector<Error> errors(Pool::Lock& lock, Goal goal);

  bool paused = false;
  bool cancelled = false;
  /// Raise it for a report of something that the progress itself does not show.
  uint64_t news = 0;

 private:
  struct Failure {
    Error error;
    bool needed;
  };

  bool is_pending(const UnitStatus& unit) const;
  void count_finished(const UnitStatus& unit, bool was_waiting);
  void settle();
  Progress measure(Pool::Lock& lock, std::vector<std::string>& compiling);

  Scope scope_;
  unsigned jobs_;
  std::vector<std::shared_ptr<const UnitStatus>> unsettled_;
  size_t settle_at_ = 0;

  // Of the units that have finished.
  kpk_counts needed_{};
  kpk_counts background_{};
  std::vector<Failure> failures_;
  uint64_t compiled_late_ = 0;
  bool was_ready_ = false;
  double finished_cost_ = 0;
  double predicted_seconds_ = 0;
  double measured_seconds_ = 0;

  double fraction_ = 0;
  Clock::time_point started_ = Clock::now();
  std::optional<Clock::time_point> ended_;
};

}  // namespace kpk
