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
#include "support/quantity.hpp"
#include "support/thread.hpp"

namespace kpk {

enum class Priority {
  kDemand,      ///< Somebody waits for it.
  kNeeded,      ///< A profile, or a subset that was asked for.
  kBackground,  ///< Runs on threads of the lowest priority.
};
constexpr size_t kPriorityCount = 3;

struct Budget {
  unsigned jobs = 1;
  uint64_t memory = kUnlimited;
  unsigned cpus = UINT32_MAX;                 ///< How many the process can run on.
  unsigned jobs_beside_program = UINT32_MAX;  ///< For tasks that give way, while the program is at work.
};

struct Task {
  /// Runs on a worker, without the pool's lock. Must not throw.
  std::function<void(Task&)> run;
  Priority priority = Priority::kBackground;
  bool only_waits = false;  ///< For the network, so it takes no share of the budget.
  bool quick = false;       ///< Goes before the others of its priority.
  bool gives_way = false;   ///< Nobody expects to need it soon.
  uint64_t order = 0;       ///< After that, the lowest goes first.
  Budget budget;            ///< It starts when it fits in here together with everything that is running.
  uint64_t memory = 0;
  double cost = 0;
  unsigned max_threads = 1;
  Clock::time_point not_before;  ///< Until then it holds up nothing.

  std::atomic<bool> cancelled = false;  ///< A request to `run` to stop early.
  unsigned threads = 0;                 ///< How many it may use. 0 until it starts.
  unsigned spare_threads = 0;           ///< It may use these too, and they do not count against the budget.
  int worker = 0;
  bool on_low_worker = false;

  bool started() const { return threads != 0; }
};

/// The process's compile workers. It has threads only while there is work and for a moment after, and it
/// makes exit and fork wait for running tasks, which the compiler needs in order to survive either.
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
  enum class Crew { kNormal, kLow };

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
  unsigned& crew_size(Crew crew) { return crew_sizes_[static_cast<size_t>(crew)]; }
  void hire(Crew crew);
  void work(Crew crew, const std::list<Thread>::iterator& self);
  /// `garbage` is the most memory that this worker's tasks have used since it last gave any back.
  bool run_next(Lock& lock, Crew crew, uint64_t& garbage);
  bool has_queued(Crew crew);
  /// Queues the postponed tasks that are due, and says when the next one is.
  Clock::time_point admit_due();
  std::shared_ptr<Task> take(Lock& lock, Crew crew);
  unsigned jobs_for(const Task& task);
  void grant(Task& task);
  void stop_for_exit();
  void close_for_fork();
  void reopen_after_fork(bool in_child);

  std::mutex mutex_;
  std::condition_variable work_available_;
  std::condition_variable changed_;
  std::array<Queue, kPriorityCount> queues_;
  std::vector<Task*> running_;
  std::list<Thread> workers_;
  std::list<Thread> retired_;  ///< Finished, or about to be, and not yet joined.
  std::array<unsigned, 2> crew_sizes_{};
  Seconds retired_cpu_time_{};
  Activity activity_;
  unsigned background_jobs_ = UINT32_MAX;
  uint64_t orders_ = 0;
  uint64_t changes_ = 0;
  unsigned forks_waiting_ = 0;
  bool has_garbage_ = false;
  bool exit_hooked_ = false;
  bool exiting_ = false;
};

}  // namespace kpk
