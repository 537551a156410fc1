#include "engine/chore.hpp"

#include <utility>

#include "engine/scheduler.hpp"

namespace kpk {
namespace {

Executor& executor_for(const Chore::Options& options) {
  return options.takes_cpu ? Scheduler::of_process().compute() : Scheduler::of_process().io();
}

}  // namespace

void Chore::trigger() noexcept {
  const Lock lock(schedule_mutex);
  if (is_finishing_) return;
  if (!task_) {
    submit(true);
  } else if (task_->is_started()) {
    is_due_again_ = true;
  }
}

void Chore::submit(bool is_delayed) noexcept {
  schedule_mutex.assert_held();
  try {
    auto task = std::make_shared<Task>();
    task->run = [this](Worker& /*worker*/) {
      try {
        run_();
      } catch (const std::exception& error) {
        log_.debug("background work has failed: ", error.what());
      }
      const Lock lock(schedule_mutex);
      after_run();
    };
    // Other replicas may be waiting for an upload, and the guesses that a ranking is to replace may hold every CPU.
    task->priority = Priority::kDemand;
    task->quick = true;
    task->is_outside_budget = true;
    task->outlasts_exit = options_.must_finish;
    if (is_delayed && options_.delay.count() > 0) task->not_before = Clock::now() + options_.delay;
    Scheduler::of_process().submit(executor_for(options_), task);
    task_ = std::move(task);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a chore only saves time, and is triggered again.
  }
}

void Chore::withdraw() {
  schedule_mutex.assert_held();
  executor_for(options_).withdraw(std::exchange(task_, nullptr));
}

void Chore::after_run() {
  task_ = nullptr;
  if (std::exchange(is_due_again_, false) && (!is_finishing_ || options_.must_finish)) submit(!is_finishing_);
}

void Chore::finish() {
  const Lock lock(schedule_mutex);
  is_finishing_ = true;
  if (task_ && !task_->is_started()) {
    withdraw();
    if (options_.must_finish) submit(false);
  }
  if (!task_) return;
  Scheduler::of_process().wait([&] { return !task_; });
  if (task_) withdraw();  // Only another thread's exit leaves one, and that has not started.
}

}  // namespace kpk
