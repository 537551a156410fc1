#include "compile/pool.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <tuple>
#include <utility>

#include "compile/worker_process.hpp"
#include "support/error.hpp"
#include "support/memory.hpp"

namespace kpk {
namespace {

// Programs look kernels up in bursts, so a worker stays this long for the next one.
constexpr std::chrono::milliseconds kIdleLimit{500};

constexpr std::array kAllPriorities{Priority::kDemand, Priority::kNeeded, Priority::kBackground};

std::span<const Priority> served_by(bool is_low) {
  return is_low ? std::span(kAllPriorities).last(1) : std::span(kAllPriorities).first(2);
}

}  // namespace

bool Pool::Earlier::operator()(const std::shared_ptr<Task>& a, const std::shared_ptr<Task>& b) const {
  return std::tuple(!a->quick, a->order, a.get()) < std::tuple(!b->quick, b->order, b.get());
}

Pool& Pool::get() {
  // Never destroyed: a join in a static destructor comes too late for the compiler's own statics.
  static Pool* const pool = new Pool;
  return *pool;
}

Pool::Pool() {
  on_fork([] { get().close_for_fork(); }, [] { get().reopen_after_fork(false); },
          [] { get().reopen_after_fork(true); });
}

void Pool::hook_exit() {
  std::atexit([] { get().stop_for_exit(); });
}

void Pool::submit(Lock& /*lock*/, const std::shared_ptr<Task>& task) {
  // Registered this late, it runs before the destructors of the compiler's statics.
  if (!std::exchange(exit_hooked_, true)) hook_exit();
  const WorkerClass kind = task->priority == Priority::kBackground ? WorkerClass::kLow : WorkerClass::kNormal;
  Queue& waiting = queue(task->priority);
  // The worker that postpones a task is there to look at it again.
  if (task->not_before > Clock::now() && worker_count(kind) > 0) {
    waiting.postponed.emplace(task->not_before, task);
    work_available_.notify_all();
    return;
  }
  waiting.tasks.insert(task);
  try {
    spawn(kind);
  } catch (...) {
    if (worker_count(kind) == 0) {
      waiting.tasks.erase(task);
      throw;
    }
  }
  waiting.cost += task->cost;
  work_available_.notify_all();
}

void Pool::withdraw(Lock& /*lock*/, const std::shared_ptr<Task>& task) {
  Queue& waiting = queue(task->priority);
  const auto [first, last] = waiting.postponed.equal_range(task->not_before);
  if (const auto found = std::find_if(first, last, [&](const auto& entry) { return entry.second == task; });
      found != last) {
    waiting.postponed.erase(found);
    return;
  }
  waiting.cost = waiting.tasks.size() > 1 ? waiting.cost - task->cost : 0;
  waiting.tasks.erase(task);
  work_available_.notify_all();  // It may have been what the others were queuing behind.
}

bool Pool::promote(Lock& /*lock*/, Task& task, Priority priority) {
  if (const int worker = task.worker; worker == 0 || !set_niceness(worker, process_niceness())) return false;
  task.priority = priority;
  return true;
}

void Pool::announce_change(Lock& /*lock*/) {
  ++changes_;
  changed_.notify_all();
}

bool Pool::wait(Lock& lock, const std::function<bool()>& condition, Deadline deadline) {
  const auto over = [&] { return condition() || (exiting_ && running_.empty()); };
  changed_.wait(lock, over, deadline);
  return condition();
}

void Pool::resume_after_fork(Lock& /*lock*/) {
  for (const WorkerClass kind : {WorkerClass::kNormal, WorkerClass::kLow}) {
    if (worker_count(kind) == 0) spawn(kind);
  }
}

void Pool::spawn(WorkerClass kind) {
  const auto is_ours = [&](const Task* task) { return task->on_low_worker == (kind == WorkerClass::kLow); };
  auto wanted = static_cast<size_t>(std::ranges::count_if(running_, is_ours));
  for (const Priority priority : served_by(kind == WorkerClass::kLow)) {
    const auto& tasks = queue(priority).tasks;
    if (!queue(priority).postponed.empty()) wanted = std::max<size_t>(wanted, 1);
    if (tasks.empty()) continue;
    const auto busy = static_cast<size_t>(std::ranges::count_if(
        running_, [&](const Task* task) { return is_ours(task) && task->priority == priority && !task->only_waits; }));
    const size_t jobs = (*tasks.begin())->budget.jobs;
    wanted += (*tasks.begin())->only_waits ? 1 : std::min(tasks.size(), jobs - std::min(jobs, busy));
  }
  if (kind == WorkerClass::kLow && worker_count(kind) == 0) {
    activity_ = {};
    background_jobs_ = UINT32_MAX;
  }
  while (!exiting_ && worker_count(kind) < wanted) {
    // The new thread needs its own place in the list, and finds it there once it has the lock.
    auto self = std::make_shared<std::list<Thread>::iterator>();
    *self = workers_.emplace(workers_.end(), kind == WorkerClass::kLow ? "kpack-idle" : "kpack-compile",
                             [this, kind, self] { work(kind, *self); });
    ++worker_count(kind);
  }
}

void Pool::work(WorkerClass kind, const std::list<Thread>::iterator& self) {
  ThreadWorkers processes;
  Lock lock(mutex_);
  Clock::time_point busy_until = Clock::now();
  for (uint64_t peak_bytes = 0; !exiting_;) {
    const Clock::time_point next_look = admit_due();
    if (run_next(lock, kind, peak_bytes)) {
      has_unreleased_memory_ = true;
      busy_until = Clock::now();
    } else if (work_available_.wait_until(lock, next_look) == std::cv_status::timeout &&
               Clock::now() - busy_until >= kIdleLimit && !has_queued(kind)) {
      const bool is_last = worker_count(kind) == 1 && std::exchange(has_unreleased_memory_, false);
      if (peak_bytes == 0 && !is_last && processes.empty()) break;
      lock.unlock();
      processes.end_all();
      release_thread_memory(std::exchange(peak_bytes, 0));
      if (is_last) release_free_memory();
      lock.lock();
    }
  }
  retired_cpu_time_ += self->cpu_time();
  retired_.clear();
  retired_.splice(retired_.end(), workers_, self);
  --worker_count(kind);
  changed_.notify_all();
}

bool Pool::run_next(Lock& lock, WorkerClass kind, uint64_t& peak_bytes) {
  const std::shared_ptr<Task> task = take(lock, kind);
  if (!task) return false;
  if (!task->is_isolated) task->worker = thread_id();
  task->on_low_worker = kind == WorkerClass::kLow;
  if (kind == WorkerClass::kLow && !task->is_isolated) set_niceness(task->worker, kLowestPriority);
  running_.push_back(task.get());
  lock.unlock();
  std::exchange(task->run, nullptr)(*task);
  // Together, the workers' heaps may keep an eighth of the budget for their next tasks.
  if (!task->is_isolated) peak_bytes = std::max(peak_bytes, std::min(task->memory, task->budget.memory));
  if (peak_bytes > task->budget.memory / 8 / task->budget.jobs) release_thread_memory(std::exchange(peak_bytes, 0));
  lock.lock();
  std::erase(running_, task.get());
  work_available_.notify_all();
  changed_.notify_all();
  return true;
}

bool Pool::has_queued(WorkerClass kind) {
  return std::ranges::any_of(served_by(kind == WorkerClass::kLow),
                             [&](Priority p) { return !queue(p).tasks.empty() || !queue(p).postponed.empty(); });
}

Clock::time_point Pool::admit_due() {
  const Clock::time_point now = Clock::now();
  Clock::time_point next = now + (queue(Priority::kBackground).tasks.empty() ? kIdleLimit : Activity::kPeriod);
  for (Queue& each : queues_) {
    while (!each.postponed.empty() && each.postponed.begin()->first <= now) {
      each.cost += (*each.tasks.insert(each.postponed.extract(each.postponed.begin()).mapped()).first)->cost;
      work_available_.notify_all();
    }
    if (!each.postponed.empty()) next = std::min(next, each.postponed.begin()->first);
  }
  return next;
}

std::shared_ptr<Task> Pool::take(Lock& lock, WorkerClass kind) {
  // Only the first task of the highest priority may start, so that a large one is never starved.
  const auto* const first = std::ranges::find_if(queues_, [](const Queue& each) { return !each.tasks.empty(); });
  if (first == queues_.end() || forks_waiting_ > 0) return nullptr;
  std::shared_ptr<Task> task = *first->tasks.begin();
  if ((task->priority == Priority::kBackground) != (kind == WorkerClass::kLow)) return nullptr;
  grant(*task);
  if (!task->started()) return nullptr;
  withdraw(lock, task);
  return task;
}

/// A low priority does not keep a worker from the other hyperthread of a core that the program uses, nor from
/// spending a container's quota.
unsigned Pool::jobs_for(const Task& task) {
  if (!task.gives_way) return task.budget.jobs;
  const Activity::State program = activity_.update([&] {
    Seconds sum = retired_cpu_time_;
    for (const Thread& worker : workers_) sum += worker.cpu_time();
    return sum;
  });
  // A program that waits for its kernels is about to be busy, and a compile cannot be paused.
  const bool is_waiting = std::ranges::any_of(
      running_, [](const Task* other) { return other->priority != Priority::kBackground && !other->only_waits; });
  const unsigned few = std::min(task.budget.jobs, task.budget.jobs_beside_program);
  background_jobs_ = program == Activity::State::kBusy ? few : UINT32_MAX;
  return program == Activity::State::kIdle && !is_waiting ? task.budget.jobs : few;
}

/// Gives the task its threads, unless it must wait.
void Pool::grant(Task& task) {
  Budget budget = task.budget;
  budget.jobs = jobs_for(task);
  const std::vector<const Demand*> running(running_.begin(), running_.end());
  const Grant granted = admit(task, running, queue(task.priority).cost, budget);
  if (granted.threads == 0) return;
  task.budget = budget;  // Which the host's other processes then share.
  task.threads = granted.threads;
  task.spare_threads = granted.spare_threads;
}

void Pool::stop_for_exit() {
  Lock lock(mutex_);
  exiting_ = true;
  for (Task* task : running_) task->cancelled = true;
  work_available_.notify_all();
  changed_.notify_all();
  changed_.wait(lock, [&] { return workers_.empty(); });
  retired_.clear();
}

void Pool::close_for_fork() {
  Lock lock(mutex_);
  ++forks_waiting_;
  // Their jobs queue them again. Needed work is waited for, or a program that forks often would never get it.
  for (Task* task : running_) {
    if (task->is_isolated && task->priority == Priority::kBackground) task->cancelled = true;
  }
  changed_.wait(lock, [&] { return running_.empty(); });
  retired_.clear();  // An ending thread runs the compiler's clean-up, which takes the compiler's locks.
  lock.release();
}

void Pool::reopen_after_fork(bool in_child) {
  const Lock lock(mutex_, std::adopt_lock);
  --forks_waiting_;
  if (in_child) {
    // The threads that were waiting on it are gone, and destroying it would wait for ever.
    std::construct_at(&work_available_);
    workers_.clear();
    close_inherited_channels();
    worker_counts_ = {};
    forks_waiting_ = 0;
  }
  work_available_.notify_all();
}

}  // namespace kpk
