#pragma once

#include <functional>
#include <memory>

#include "engine/task.hpp"
#include "os/thread.hpp"
#include "progress/tracker.hpp"

namespace kpk {

/// The status of a tracker that the scheduler's mutex guards.
Status measure(Tracker& tracker) KPK_EXCLUDES(schedule_mutex);

/// Tells a listener about a tracker's progress from a thread of its own, so that a slow listener holds up no
/// compile: after a change, at most ten times a second, and while work is left at least once a second.
class Reporter {
 public:
  using Listener = std::function<void(const Status&)>;

  enum class Ending {
    kWhenDone,    ///< The report that says `done` is the last.
    kWithReport,  ///< It goes on until it is destroyed, and then reports what has changed.
  };

  Reporter(std::shared_ptr<Tracker> tracker, Listener listener, Ending ending);
  /// Waits for a report in progress, unless it is called from that report.
  ~Reporter();
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  /// Whether the calling thread could still wait for a report.
  bool has_more_to_say() const KPK_REQUIRES(schedule_mutex);

 private:
  struct State;
  /// `own` is the calling thread. It is destroyed with the reporter, which sets `state.stopping` first.
  static void run(State& state, Thread* own);

  std::shared_ptr<State> state_;
  Thread thread_;
};

}  // namespace kpk
