#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "compile/activity.hpp"
#include "compile/admission.hpp"
#include "support/event.hpp"
#include "support/thread.hpp"

namespace kpk {

/// It starts when it fits into its budget together with everything that is running.
struct Task : Demand {
  /// Runs on a worker, without the pool's lock. Must not throw.
  std::function<void(Task&)> run;
  bool gives_way = false;  ///< Nobody expects to need it soon.
  /// It compiles in a worker process. Its thread then keeps its priority, and cancelling it takes effect at once.
  bool is_isolated = false;
  uint64_t order = 0;  ///< Within a priority, after the quick ones, the lowest goes first.
  Budget budget;
  Clock::time_point not_before;  ///< Until then it holds up nothing.

  std::atomic<bool> cancelled = false;  ///< A request to `run` to stop early.
  unsigned spare_threads = 0;
  std::atomic<int> worker = 0;  ///< The thread or the process that does the work, or 0 if there is none now.
  bool on_low_worker = false;

  bool started() const { return threads != 0; }
};

/// The process's compile workers. It has threads only while there is work and for a moment after, and it
/// makes exit and fork wait for running tasks, which the compiler needs in order to survive either. Exit first cancels
/// them all, and fork those that are isolated and in the background.
///
/// Its one lock also guards all jobs and progress, so that a fork finds them consistent. Nothing slow and
/// no callback runs under it. A method that takes a Lock needs it held.
class Pool {
 public:
  using Lock = std::unique_lock<std::mutex>;
  using Deadline = std::optional<Clock::time_point>;

  static Pool& get();

  Lock lock() { return Lock(mutex_); }

  /// Throws if there is no worker and none can be started.
  void submit(Lock& lock, const std::shared_ptr<Task>& task);
  /// For a task that has not started.
  void withdraw(Lock& lock, const std::shared_ptr<Task>& task);
  /// Tries to give a running background task normal priority, which takes a privilege.
  bool promote(Lock& lock, Task& task, Priority priority);
  uint64_t next_order(Lock& /*lock*/) { return ++orders_; }

  /// How many background tasks may run, as far as that depends on the program's being busy.
  unsigned background_jobs(Lock& /*lock*/) const { return background_jobs_; }

  /// Wakes those in wait().
  void announce_change(Lock& lock);
  uint64_t changes(Lock& /*lock*/) const { return changes_; }

  /// Waits for `condition`, the deadline or the process's exit, and says whether the condition holds.
  bool wait(Lock& lock, const std::function<bool()>& condition, Deadline deadline = {});
  /// In a forked child, starts workers for the tasks that it inherited. Call it before waiting for one.
  void resume_after_fork(Lock& lock);
  /// Has exit wait for running tasks before it runs any handler that has been registered so far.
  static void hook_exit();

  bool exiting(Lock& /*lock*/) const { return exiting_; }
  /// Whether exit or fork is waiting, so that a task which is itself only waiting must give way.
  bool is_awaited(Lock& /*lock*/) const { return exiting_ || forks_waiting_ > 0; }

 private:
  /// A thread's priority cannot be raised again, so there are two kinds of worker.
  enum class WorkerClass { kNormal, kLow };

  struct Earlier {
    bool operator()(const std::shared_ptr<Task>& a, const std::shared_ptr<Task>& b) const;
  };
  struct Queue {
    std::set<std::shared_ptr<Task>, Earlier> tasks;
    std::multimap<Clock::time_point, std::shared_ptr<Task>> postponed;
    double cost = 0;
  };

  Pool();
  Queue& queue(Priority priority) { return queues_[static_cast<size_t>(priority)]; }
  unsigned& worker_count(WorkerClass kind) { return worker_counts_[static_cast<size_t>(kind)]; }
  void spawn(WorkerClass kind);
  void work(WorkerClass kind, const std::list<Thread>::iterator& self);
  /// `peak_bytes` is the most memory that this worker's tasks have used since it last gave any back.
  bool run_next(Lock& lock, WorkerClass kind, uint64_t& peak_bytes);
  bool has_queued(WorkerClass kind);
  /// Queues the postponed tasks that are due, and says when the next one is.
  Clock::time_point admit_due();
  std::shared_ptr<Task> take(Lock& lock, WorkerClass kind);
  unsigned jobs_for(const Task& task);
  void grant(Task& task);
  void stop_for_exit();
  void close_for_fork();
  void reopen_after_fork(bool in_child);

  std::mutex mutex_;
  std::condition_variable work_available_;
  Event changed_;  ///< The program's own threads wait on it.
  std::array<Queue, kPriorityCount> queues_;
  std::vector<Task*> running_;
  std::list<Thread> workers_;
  std::list<Thread> retired_;  ///< Finished, or about to be, and not yet joined.
  std::array<unsigned, 2> worker_counts_{};
  Seconds retired_cpu_time_{};
  Activity activity_;
  unsigned background_jobs_ = UINT32_MAX;
  uint64_t orders_ = 0;
  uint64_t changes_ = 0;
  unsigned forks_waiting_ = 0;
  bool has_unreleased_memory_ = false;
  bool exit_hooked_ = false;
  bool exiting_ = false;
};

}  // namespace kpk
