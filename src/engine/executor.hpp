// A queue of tasks, and the threads that run them.
//
// Only the first task of the queue may start, and only when admit() lets it, so a large one is never starved. There are
// no threads until there is work, and none half a second after it. While tasks are queued one thread is kept idle, and
// whichever thread takes a task starts the next idle one. So the pool grows as far as the budget admits, and no
// further.
//
// A running task blocks a fork, except while it is inside allow_fork().
#pragma once

#include <list>
#include <vector>

#include "engine/activity.hpp"
#include "engine/recent_texts.hpp"
#include "engine/task_queue.hpp"

namespace kpk {

class Executor {
 public:
  /// `changed` is notified when a task or a thread ends. `on_idle` is called by the last thread as it leaves.
  Executor(const char* thread_name, Event& changed, std::function<void()> on_idle)
      : thread_name_(thread_name), changed_(changed), on_idle_(std::move(on_idle)) {}

  void submit(std::shared_ptr<Task> task) KPK_REQUIRES(schedule_mutex);
  /// For a task that has not started.
  void withdraw(const std::shared_ptr<Task>& task) KPK_REQUIRES(schedule_mutex);

  /// For a task that is compiling: whether it is to pause, as admission.hpp says.
  bool is_displaced(const Task& task) const KPK_REQUIRES(schedule_mutex);

  /// Whether the calling thread is running a task of any executor's.
  static bool is_inside_task() { return is_inside_task_; }

  /// Keeps a decoded module for the tasks to come, until the last thread leaves or newer ones fill `most_bytes`.
  /// Without a thread it keeps nothing.
  void keep_while_busy(const RecentTexts::Text& text, uint64_t most_bytes) KPK_EXCLUDES(schedule_mutex);

  /// How many tasks that yield may run, as far as that depends on the program's being busy.
  unsigned background_jobs() const KPK_REQUIRES(schedule_mutex) { return background_jobs_; }

 private:
  friend class Scheduler;

  struct Runner {
    Worker worker;
    Event wake;
    bool is_woken = false;
    std::optional<Thread> thread;
  };
  using Runners = std::list<Runner>;

  /// Whether tasks are queued and no thread will come for them: after a fork or exit, or if the system refuses threads.
  bool is_stalled() const KPK_REQUIRES(schedule_mutex) { return !queue_.empty() && idle_.empty(); }
  /// Has an idle thread look at the queue, and starts one if need be.
  void wake() KPK_REQUIRES(schedule_mutex);
  static bool is_for_standby(const Task* task);
  Runner* runner_for_next_task() const KPK_REQUIRES(schedule_mutex);
  /// Runs the next task on the calling thread, if one may start.
  bool run_here() KPK_REQUIRES(schedule_mutex);

  void work(Runners::iterator self) KPK_EXCLUDES(schedule_mutex);
  void retire(Runners::iterator self) KPK_REQUIRES(schedule_mutex);
  /// Lets go of the lock meanwhile.
  void measure_free_memory() KPK_REQUIRES(schedule_mutex);
  std::shared_ptr<Task> take() KPK_REQUIRES(schedule_mutex);
  unsigned jobs_for(const Task& task) KPK_REQUIRES(schedule_mutex);
  void execute(const std::shared_ptr<Task>& task, Worker& worker) KPK_REQUIRES(schedule_mutex);

  /// The ForkGate of its threads.
  void open_to_fork(const std::function<void()>& block) KPK_EXCLUDES(schedule_mutex);

  /// Asks the running tasks to stop, and has the threads end. Queued tasks stay.
  void stop() KPK_REQUIRES(schedule_mutex);
  void reset_in_child() KPK_REQUIRES(schedule_mutex);

  static inline thread_local bool is_inside_task_ = false;

  const char* const thread_name_;
  Event& changed_;
  const std::function<void()> on_idle_;
  const ForkGate fork_gate_ = [this](const std::function<void()>& block) { open_to_fork(block); };

  TaskQueue queue_ KPK_GUARDED_BY(schedule_mutex);
  std::vector<std::shared_ptr<Task>> running_ KPK_GUARDED_BY(schedule_mutex);
  Runners runners_ KPK_GUARDED_BY(schedule_mutex);
  /// The last to become idle is woken first, since its worker is the likeliest to be running already.
  std::vector<Runner*> idle_ KPK_GUARDED_BY(schedule_mutex);
  /// The last to compile for somebody who waited. It takes no other task, so that the next such compile need not wait
  /// for a worker of normal priority to start.
  Runner* standby_ KPK_GUARDED_BY(schedule_mutex) = nullptr;
  Runners retired_ KPK_GUARDED_BY(schedule_mutex);  ///< Not yet joined.
  /// The parent's, in a forked child. They are never destroyed, since their threads and processes are not this one's.
  Runners inherited_ KPK_GUARDED_BY(schedule_mutex);

  unsigned fork_blockers_ KPK_GUARDED_BY(schedule_mutex) = 0;  ///< Threads that may hold a lock which a child needs.
  unsigned forks_waiting_ KPK_GUARDED_BY(schedule_mutex) = 0;
  bool is_stopped_ KPK_GUARDED_BY(schedule_mutex) = false;

  uint64_t free_memory_ KPK_GUARDED_BY(schedule_mutex) = kUnlimited;
  Clock::time_point free_memory_measured_ KPK_GUARDED_BY(schedule_mutex);
  RecentTexts texts_ KPK_GUARDED_BY(schedule_mutex);
  Activity activity_ KPK_GUARDED_BY(schedule_mutex);
  Seconds retired_cpu_time_ KPK_GUARDED_BY(schedule_mutex){};
  unsigned background_jobs_ KPK_GUARDED_BY(schedule_mutex) = UINT32_MAX;
};

}  // namespace kpk
