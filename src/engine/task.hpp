#pragma once

#include <atomic>
#include <functional>

#include "compiler/worker.hpp"
#include "engine/admission.hpp"
#include "os/mutex.hpp"

namespace kpk {

/// Guards the executors' queues and the states of all units. There is one for the process, so that a fork finds them
/// all consistent. Nothing slow and no callback runs under it.
inline Mutex schedule_mutex{Mutex::Signals::kBlocked};

/// Work for an Executor. It starts when it fits into its budget together with everything that is running. Once it is
/// submitted, only `priority`, `rank` and `is_compiling` change beside the atomics, and those under schedule_mutex.
struct Task : Demand {
  /// Runs without the lock, and must not throw. In a forked child, a task that was running is run again from its start.
  std::function<void(Worker&)> run;
  bool yields = false;         ///< Nobody expects to need it soon, so it takes few CPUs while the program is busy.
  bool outlasts_exit = false;  ///< If it is still queued at exit, it is run then.
  uint64_t order = 0;          ///< Within a priority and a rank, after the quick ones, the lowest goes first.
  Budget budget;
  /// It starts without regard to what is running, and takes nothing from the others' budgets. So it holds up no task,
  /// in the queue or while it runs. Whoever submits such tasks limits their number.
  bool is_outside_budget = false;
  Clock::time_point not_before;  ///< Until then it holds up nothing.

  std::atomic<bool> cancelled = false;  ///< Asks `run` to stop early.
  Grant grant;
  bool is_compiling = false;  ///< It has started, and no longer waits for the host's budget or a lease.

  bool is_started() const { return threads != 0; }
};

}  // namespace kpk
