#include "engine/scheduler.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "compiler/link_contexts.hpp"
#include "os/close_on_fork.hpp"
#include "os/process.hpp"

namespace kpk {

Scheduler& Scheduler::of_process() {
  // Joining threads in a static destructor would come too late for the compiler's own statics.
  static auto* const scheduler = new Scheduler;
  return *scheduler;
}

Scheduler::Scheduler() : compute_("kpack-compute", changed_, release_link_contexts), io_("kpack-io", changed_, [] {}) {
  // The lock is taken in one handler and released in another, which the analysis cannot follow.
  on_fork([]() KPK_THREAD_SAFETY(no_thread_safety_analysis) { of_process().before_fork(); },
          []() KPK_THREAD_SAFETY(no_thread_safety_analysis) { of_process().after_fork(false); },
          []() KPK_THREAD_SAFETY(no_thread_safety_analysis) { of_process().after_fork(true); });
}

void Scheduler::hook_exit() {
  std::atexit([] {
    if (!have_threads_been_killed()) of_process().stop_for_exit();
  });
}

void Scheduler::submit(Executor& executor, std::shared_ptr<Task> task) {
  // Registered this late, it runs before the destructors of the compiler's statics.
  if (!std::exchange(has_hooked_exit_, true)) hook_exit();
  if (task->order == 0) task->order = next_order();
  executor.submit(std::move(task));
}

void Scheduler::announce_change() {
  ++revision_;
  changed_.notify_all();
}

bool Scheduler::start_threads() {
  if (compute_.is_stalled()) compute_.wake();
  if (io_.is_stalled()) io_.wake();
  return !compute_.is_stalled() && !io_.is_stalled();
}

bool Scheduler::wait(const std::function<bool()>& condition, Deadline deadline) {
  constexpr std::chrono::milliseconds kRetry{10};
  // Once exit has begun, only the thread that runs it can still get work done, as a static destructor may need. On any
  // other, a compile would race with the destruction of the compiler.
  const auto is_shut_out = [&]() KPK_REQUIRES(schedule_mutex) {
    return is_exiting() && exiting_thread_ != std::this_thread::get_id();
  };
  const auto is_over = [&]() KPK_REQUIRES(schedule_mutex) {
    return condition() || (is_shut_out() && compute_.running_.empty() && io_.running_.empty());
  };
  const auto needs_help = [&]() KPK_REQUIRES(schedule_mutex) {
    return !is_shut_out() && (compute_.is_stalled() || io_.is_stalled());
  };
  while (!is_over()) {
    const bool has_threads = start_threads();
    if (deadline && Clock::now() >= *deadline) break;
    if (has_threads || is_shut_out()) {
      changed_.wait(schedule_mutex, [&]() KPK_REQUIRES(schedule_mutex) { return is_over() || needs_help(); }, deadline);
    } else if (!(io_.is_stalled() && io_.run_here()) && !(compute_.is_stalled() && compute_.run_here())) {
      changed_.wait(schedule_mutex, is_over, Clock::now() + kRetry);
    }
  }
  if (is_exiting() && !is_shut_out()) finish_io();
  return condition();
}

void Scheduler::observe(const std::function<bool()>& condition, Deadline deadline) {
  changed_.wait(schedule_mutex, [&]() KPK_REQUIRES(schedule_mutex) { return is_exiting() || condition(); }, deadline);
}

void Scheduler::stop_for_exit() {
  // A signal handler has called exit() in the middle of kpack's code, so that mutex will never be free again.
  const bool is_interrupted = holds_any_mutex();
  note_exit();
  const Lock lock(schedule_mutex);
  exiting_thread_ = std::this_thread::get_id();
  compute_.stop();
  io_.stop();
  changed_.notify_all();
  const auto have_ended = [&]() KPK_REQUIRES(schedule_mutex) {
    return compute_.runners_.empty() && io_.runners_.empty();
  };
  if (is_interrupted) {
    // A task that needs that mutex never ends. Only a running compiler must not meet the destructors that follow.
    constexpr std::chrono::milliseconds kPatience{500};
    while (!changed_.wait(schedule_mutex, have_ended, Clock::now() + kPatience) && Worker::is_any_compiling_in_host()) {
    }
    return;
  }
  changed_.wait(schedule_mutex, have_ended);
  compute_.retired_.clear();
  io_.retired_.clear();
  finish_io();
}

/// Tasks that outlast exit are quick demand, and so come first in the queue.
void Scheduler::finish_io() {
  do {
    io_.queue_.release_for_exit();
  } while (io_.queue_.first() && io_.queue_.first()->outlasts_exit && io_.run_here());
}

void Scheduler::before_fork() {
  schedule_mutex.lock();
  ++compute_.forks_waiting_;
  ++io_.forks_waiting_;
  changed_.wait(schedule_mutex,
                [&]() KPK_REQUIRES(schedule_mutex) { return compute_.fork_blockers_ + io_.fork_blockers_ == 0; });
  // An ending thread runs the clean-up of the libraries that it has used, which takes their locks.
  compute_.retired_.clear();
  io_.retired_.clear();
}

void Scheduler::after_fork(bool in_child) {
  if (in_child) CloseOnFork::close_all();
  for (Executor* executor : {&compute_, &io_}) {
    if (in_child) {
      executor->reset_in_child();
    } else {
      --executor->forks_waiting_;
      executor->wake();
    }
  }
  changed_.notify_all();
  schedule_mutex.unlock();
}

}  // namespace kpk
