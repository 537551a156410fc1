#pragma once

#include <thread>

#include "engine/executor.hpp"

namespace kpk {

/// The process's two executors, the waits for them, and what happens to them at fork and exit.
///
/// A compiler in this process survives neither. So fork waits until each running task has ended or is only waiting for
/// a worker process. Exit cancels the running tasks and waits for them.
class Scheduler {
 public:
  /// Starts no thread. It is never destroyed.
  static Scheduler& of_process();

  /// For work that takes a CPU: compiles, scans, and reading the local cache.
  Executor& compute() { return compute_; }
  /// For work that waits for a server or a disk: remote look-ups, uploads and eviction.
  Executor& io() { return io_; }

  /// Gives the task the next place in the order, unless it has one.
  void submit(Executor& executor, std::shared_ptr<Task> task) KPK_REQUIRES(schedule_mutex);
  uint64_t next_order() KPK_REQUIRES(schedule_mutex) { return ++orders_; }

  /// Wakes those who wait.
  void announce_change() KPK_REQUIRES(schedule_mutex);
  /// Grows with each announcement.
  uint64_t revision() const KPK_REQUIRES(schedule_mutex) { return revision_; }

  /// Waits for `condition`, the deadline or another thread's exit, and says whether the condition holds. Where the
  /// executors can have no thread, the caller runs their tasks itself, and may then pass the deadline.
  bool wait(const std::function<bool()>& condition, Deadline deadline = {}) KPK_REQUIRES(schedule_mutex);
  /// The same for a thread that must not run tasks. It also returns as soon as exit begins.
  void observe(const std::function<bool()>& condition, Deadline deadline = {}) KPK_REQUIRES(schedule_mutex);
  /// For a caller that polls instead of waiting. Says whether the queued tasks have threads.
  bool start_threads() KPK_REQUIRES(schedule_mutex);

  bool is_exiting() const KPK_REQUIRES(schedule_mutex) { return exiting_thread_.has_value(); }
  /// Has exit stop the executors before it runs any handler or destructor that has been registered so far.
  static void hook_exit();

 private:
  Scheduler();
  void stop_for_exit();
  void finish_io() KPK_REQUIRES(schedule_mutex);
  void before_fork() KPK_THREAD_SAFETY(acquire_capability(schedule_mutex));
  void after_fork(bool in_child) KPK_THREAD_SAFETY(release_capability(schedule_mutex));

  Event changed_;
  Executor compute_;
  Executor io_;
  uint64_t orders_ KPK_GUARDED_BY(schedule_mutex) = 0;
  uint64_t revision_ KPK_GUARDED_BY(schedule_mutex) = 0;
  bool has_hooked_exit_ KPK_GUARDED_BY(schedule_mutex) = false;
  std::optional<std::thread::id> exiting_thread_ KPK_GUARDED_BY(schedule_mutex);
};

}  // namespace kpk
