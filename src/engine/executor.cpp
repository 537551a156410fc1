#include "engine/executor.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "os/memory.hpp"
#include "os/resources.hpp"

namespace kpk {
namespace {

// Programs look kernels up in bursts, so a thread stays this long for the next one.
constexpr std::chrono::milliseconds kIdleLimit{500};
// The most that glibc leaves free at the end of a thread's heap.
constexpr uint64_t kHeapSlack = 64 * kMiB;

}  // namespace

void Executor::submit(std::shared_ptr<Task> task) {
  queue_.add(std::move(task), Clock::now());
  wake();
}

void Executor::withdraw(const std::shared_ptr<Task>& task) {
  queue_.remove(task);
  if (!idle_.empty()) wake();  // The others may have been queuing behind it.
}

bool Executor::is_for_standby(const Task* task) {
  return task != nullptr && task->priority == Priority::kDemand && task->cost > 0;
}

/// Null if a thread is to be started.
Executor::Runner* Executor::runner_for_next_task() const {
  if (is_for_standby(queue_.first().get()) && std::ranges::count(idle_, standby_) > 0) return standby_;
  const auto other = std::find_if(idle_.rbegin(), idle_.rend(),
                                  [&](const Runner* each) KPK_REQUIRES(schedule_mutex) { return each != standby_; });
  return other != idle_.rend() ? *other : nullptr;
}

void Executor::wake() {
  if (queue_.empty() || is_stopped_) return;
  if (Runner* const runner = runner_for_next_task()) {
    runner->is_woken = true;
    runner->wake.notify_all();
    return;
  }
  if (runners_.empty()) {
    activity_ = {};
    background_jobs_ = UINT32_MAX;
  }
  idle_.reserve(runners_.size() + 1);
  Runners fresh(1);
  try {
    fresh.front().thread.emplace(thread_name_, [this, self = fresh.begin()] { work(self); });
  } catch (const Error&) {
    if (Runner* const last = std::exchange(standby_, nullptr); last != nullptr && !idle_.empty()) wake();
    changed_.notify_all();  // With no idle thread, whoever waits for a task now runs it.
    return;
  }
  idle_.push_back(&fresh.front());
  runners_.splice(runners_.end(), fresh);
}

void Executor::work(Runners::iterator self) {
  const Lock lock(schedule_mutex);
  for (Clock::time_point leave_at = Clock::now() + kIdleLimit; !is_stopped_;) {
    self->worker.kill_those_with_former_privileges();
    measure_free_memory();
    if (is_stopped_) break;
    const Clock::time_point now = Clock::now();
    const Clock::time_point next_due = queue_.release_due(now);
    if (&*self == standby_ && !is_for_standby(queue_.first().get())) wake();
    const bool stands_by = &*self == standby_ && !is_for_standby(queue_.first().get());
    if (const std::shared_ptr<Task> task = stands_by ? nullptr : take()) {
      std::erase(idle_, &*self);
      if (is_for_standby(task.get())) standby_ = &*self;
      wake();
      execute(task, self->worker);
      idle_.push_back(&*self);
      leave_at = Clock::now() + kIdleLimit;
      continue;
    }
    if (now >= leave_at && (idle_.size() > 1 || queue_.empty())) break;
    // Nothing announces that the program has become idle, so queued tasks are looked at again.
    const Clock::time_point next_look = queue_.empty() ? leave_at : std::min(next_due, now + Activity::kPeriod);
    self->wake.wait(schedule_mutex, [&] { return std::exchange(self->is_woken, false); }, next_look);
  }
  retire(self);
}

void Executor::retire(Runners::iterator self) {
  std::erase(idle_, &*self);
  if (standby_ == &*self) standby_ = nullptr;
  wake();
  const bool is_last = idle_.empty() && running_.empty();
  const bool is_exiting = is_stopped_;
  RecentTexts unused = is_last ? std::exchange(texts_, {}) : RecentTexts();
  ++fork_blockers_;
  schedule_mutex.unlock();
  unused = {};
  self->worker.end_threads();
  if (is_last) on_idle_();
  open_to_fork([&] {
    if (is_exiting) return;
    self->worker.end_processes();
    release_thread_memory(kHeapSlack);
    if (is_last) release_free_memory();
  });
  schedule_mutex.lock();
  --fork_blockers_;
  retired_cpu_time_ += self->thread->cpu_time() + self->worker.cpu_time();
  retired_.clear();
  retired_.splice(retired_.end(), runners_, self);
  changed_.notify_all();
}

bool Executor::run_here() {
  queue_.release_due(Clock::now());
  const std::shared_ptr<Task> task = take();
  if (!task) return false;
  Worker worker;
  task->run = [run = std::move(task->run)](Worker& own) {
    run(own);
    own.end_threads();
    own.end_processes();
  };
  execute(task, worker);
  wake();
  return true;
}

void Executor::measure_free_memory() {
  constexpr std::chrono::milliseconds kPeriod{100};
  const std::shared_ptr<Task> next = queue_.first();
  if (!next || next->memory == 0 || !next->budget.follows_free_memory) return;
  if (Clock::now() - free_memory_measured_ < kPeriod) return;
  ++fork_blockers_;
  schedule_mutex.unlock();
  const uint64_t measured = free_memory();
  schedule_mutex.lock();
  --fork_blockers_;
  if (forks_waiting_ > 0) changed_.notify_all();
  free_memory_ = measured;
  free_memory_measured_ = Clock::now();
}

std::shared_ptr<Task> Executor::take() {
  // Only the first task may start, so that a large one is never starved.
  std::shared_ptr<Task> task = queue_.first();
  if (!task || forks_waiting_ > 0) return nullptr;
  Budget budget = within_free_memory(task->budget, free_memory_);
  budget.jobs = jobs_for(*task);
  std::vector<const Demand*> running;
  for (const std::shared_ptr<Task>& other : running_) {
    if (!task->is_outside_budget && !other->is_outside_budget) running.push_back(other.get());
  }
  const Grant grant = admit(*task, running, queue_.cost(task->priority), budget);
  if (grant.threads == 0) return nullptr;
  running_.push_back(task);
  queue_.remove(task);
  task->budget = budget;  // The host's other processes share the reduced one.
  task->threads = grant.threads;
  task->grant = grant;
  return task;
}

bool Executor::is_displaced(const Task& task) const {
  std::vector<const Demand*> compiling;
  for (const std::shared_ptr<Task>& other : running_) {
    if (other->is_compiling) compiling.push_back(other.get());
  }
  return kpk::is_displaced(task, compiling, task.budget);
}

/// A low priority does not keep a compile from the other hyperthread of a core that the program uses, nor from
/// spending a container's quota. So tasks that yield get only a few CPUs beside a busy program.
unsigned Executor::jobs_for(const Task& task) {
  if (!task.yields) return task.budget.jobs;
  const Activity::State program = activity_.update(Clock::now(), [&]() KPK_REQUIRES(schedule_mutex) {
    // The threads' clocks are read first, since that brings their parts of the process's clock up to date.
    Seconds own = retired_cpu_time_;
    for (const Runner& runner : runners_) own += runner.thread->cpu_time() + runner.worker.cpu_time();
    return process_cpu_time() - own;
  });
  // A program that waits for its kernels is about to be busy, and a background compile runs to its end.
  const bool is_waiting =
      std::ranges::any_of(running_, [](const auto& other) { return other->priority != Priority::kBackground; });
  const unsigned few = std::min(task.budget.jobs, task.budget.jobs_beside_program);
  background_jobs_ = program == Activity::State::kBusy ? few : UINT32_MAX;
  return program == Activity::State::kIdle && !is_waiting ? task.budget.jobs : few;
}

void Executor::execute(const std::shared_ptr<Task>& task, Worker& worker) {
  ++fork_blockers_;
  schedule_mutex.unlock();
  {
    const ScopedValue inside(is_inside_task_, true);
    const ScopedForkGate gate(&fork_gate_);
    task->run(worker);
  }
  task->run = nullptr;  // What it has captured is destroyed outside the lock.
  schedule_mutex.lock();
  --fork_blockers_;
  std::erase(running_, task);
  changed_.notify_all();
}

void Executor::open_to_fork(const std::function<void()>& block) {
  Lock lock(schedule_mutex);
  --fork_blockers_;
  if (forks_waiting_ > 0) changed_.notify_all();
  lock.unlock();
  block();
  lock.lock();
  changed_.wait(schedule_mutex, [&]() KPK_REQUIRES(schedule_mutex) { return forks_waiting_ == 0; });
  ++fork_blockers_;
}

void Executor::keep_while_busy(const RecentTexts::Text& text, uint64_t most_bytes) {
  std::vector<RecentTexts::Text> dropped;
  const Lock lock(schedule_mutex);
  if (!runners_.empty()) dropped = texts_.use(text, most_bytes);
}

void Executor::stop() {
  is_stopped_ = true;
  for (const std::shared_ptr<Task>& task : running_) task->cancelled = true;
  for (Runner* runner : idle_) {
    runner->is_woken = true;
    runner->wake.notify_all();
  }
}

void Executor::reset_in_child() {
  inherited_.splice(inherited_.end(), runners_);
  idle_.clear();
  standby_ = nullptr;
  forks_waiting_ = 0;
  for (std::shared_ptr<Task>& task : std::exchange(running_, {})) {
    task->threads = 0;
    queue_.add(std::move(task), Clock::now());
  }
}

}  // namespace kpk
