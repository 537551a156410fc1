#include "compile/job.hpp"

#include <algorithm>
#include <utility>

#include "package/spelling.hpp"

namespace kpk {
namespace {

// Below this, the compiler's own threads cost more than they save.
constexpr double kWorthSplitting = 0.25;

size_t index_of(Priority priority) { return static_cast<size_t>(priority); }

/// Whether trying again could end differently.
bool is_passing(const Error& error) { return error.kind() == ErrorKind::kOutOfMemory; }

}  // namespace

Job::Job(std::shared_ptr<JobContext> context, Spec spec)
    : context_(std::move(context)), spec_(std::move(spec)), status_(std::make_shared<UnitStatus>()) {
  const std::vector<std::string>& kernels = spec_.options.kernels;
  status_->counted = !kernels.empty();
  status_->label = kernels.empty() ? "" : kernels[0];
  status_->predicted_seconds = predict_seconds(spec_.instructions, kernels.size());
  Pool::Lock lock = Pool::get().lock();
  context_->tracker.add(lock, status_);
}

std::string Job::describe() const {
  const std::vector<std::string>& kernels = spec_.options.kernels;
  const std::string what = kernels.empty() ? "the variables" : printable(short_name(kernels[0]), 200);
  return cat(what, kernels.size() > 1 ? cat(" and ", kernels.size() - 1, " more") : "", " in ",
             printable(spec_.module));
}

std::optional<Priority> Job::wanted() const {
  if (closed_ || status_->finished()) return std::nullopt;
  for (size_t i = 0; i < kPriorityCount; ++i) {
    if (wants_[i] > 0) return static_cast<Priority>(i);
  }
  return std::nullopt;
}

void Job::want(Pool::Lock& lock, Priority priority) {
  if (status_->error && is_passing(*status_->error)) {
    status_->error.reset();
    status_->state = State::kIdle;
  }
  const std::optional<Priority> before = wanted();
  ++wants_[index_of(priority)];
  if (wanted() != before) order_ = Pool::get().next_order(lock);
  if (priority != Priority::kBackground) status_->needed = true;
  reschedule(lock);
}

void Job::unwant(Pool::Lock& lock, Priority priority, Unwanted running) {
  --wants_[index_of(priority)];
  if (!wanted() && running == Unwanted::kStop) {
    for (const auto& attempt : attempts_) attempt->cancelled = true;
  }
  reschedule(lock);
}

void Job::close(Pool::Lock& lock) {
  closed_ = true;
  reschedule(lock);
}

/// Brings the attempts and the status in line with what is wanted.
void Job::reschedule(Pool::Lock& lock) {
  const std::optional<Priority> priority = wanted();
  std::erase_if(attempts_, [&](const std::shared_ptr<Task>& attempt) {
    if (closed_ || status_->finished()) attempt->cancelled = true;
    if (attempt->started() || attempt->priority == priority) return false;
    Pool::get().withdraw(lock, attempt);
    return true;
  });
  if (priority && !is_covered(lock, *priority)) submit(lock, *priority);
  if (!status_->finished()) {
    const bool compiling = std::ranges::any_of(attempts_, [](const auto& a) { return a->started() && !a->quick; });
    const State waiting = attempts_.empty() ? State::kIdle : State::kQueued;
    if (compiling && status_->state != State::kCompiling) status_->started = Clock::now();
    status_->state = compiling ? State::kCompiling : waiting;
  }
  Pool::get().announce_change(lock);
}

/// Whether an attempt under way is good enough. On a busy machine a low-priority thread barely runs, so if
/// it cannot be promoted, whoever waits gets a second attempt, and the first to finish wins.
bool Job::is_covered(Pool::Lock& lock, Priority priority) {
  return std::ranges::any_of(attempts_, [&](const std::shared_ptr<Task>& attempt) {
    if (attempt->cancelled) return false;
    if (attempt->priority != Priority::kBackground || priority == Priority::kBackground) return true;
    return Pool::get().promote(lock, *attempt, priority) || (priority == Priority::kNeeded && !attempt->quick);
  });
}

void Job::submit(Pool::Lock& lock, Priority priority) {
  try {
    auto task = std::make_shared<Task>();
    task->run = [self = shared_from_this()](Task& running) { self->run(running); };
    task->priority = priority;
    task->order = order_;
    task->budget = context_->budget;
    // All cache look-ups go first, so that progress knows early how much is left to compile.
    task->quick = !missed_cache_;
    if (!task->quick) {
      task->memory = predict_memory(spec_.bytes);
      task->cost = status_->predicted_seconds;
      if (task->cost >= kWorthSplitting) task->max_threads = static_cast<unsigned>(spec_.options.kernels.size());
    }
    attempts_.reserve(attempts_.size() + 1);
    Pool::get().submit(lock, task);
    attempts_.push_back(std::move(task));
  } catch (...) {
    status_->error = current_error();
    status_->state = State::kFailed;
  }
}

void Job::finish(Pool::Lock& lock, State state, std::shared_ptr<const std::string> entry, std::optional<Error> error) {
  if (status_->finished()) return;
  status_->state = state;
  status_->error = std::move(error);
  status_->seconds = Seconds(Clock::now() - status_->started).count();
  entry_ = std::move(entry);
  reschedule(lock);
}

bool Job::read_cache() {
  std::optional<std::string> entry = cache_distrusted_ ? std::nullopt : context_->cache.find(spec_.key);
  Pool::Lock lock = Pool::get().lock();
  missed_cache_ = !entry;
  if (entry) finish(lock, State::kCached, std::make_shared<const std::string>(std::move(*entry)), std::nullopt);
  return entry.has_value();
}

void Job::compile(Task& task) {
  Pool::Lock lock = Pool::get().lock();
  reschedule(lock);
  lock.unlock();

  const Clock::time_point start = Clock::now();
  const std::string cubin = compile_ptx(spec_.read_text().view, spec_.options, {task.threads, &task.cancelled});
  const Seconds took = Clock::now() - start;
  auto entry = std::make_shared<const std::string>(encode_entry(spec_.key, cubin, took));
  context_->cache.store(spec_.key, *entry);
  context_->log.info("compiled ", describe(), " for ", spec_.options.target.sm_name(), " in ", format_duration(took));

  lock.lock();
  finish(lock, State::kCompiled, std::move(entry), std::nullopt);
  lock.unlock();
  context_->cache.tidy();
}

void Job::run(Task& task) {
  std::optional<Error> error;
  try {
    // A compile looks again, since another process may have got there while this one queued.
    if (!read_cache() && !task.quick && !task.cancelled) compile(task);
  } catch (...) {
    const Error cause = current_error();
    error = Error(cause.kind(), cat("cannot compile ", describe(), ": ", cause.what()));
  }
  Pool::Lock lock = Pool::get().lock();
  std::erase_if(attempts_, [&](const std::shared_ptr<Task>& attempt) { return attempt.get() == &task; });
  if (error && !task.cancelled) finish(lock, State::kFailed, nullptr, std::move(error));
  reschedule(lock);
}

std::string Job::wait() {
  Pool& pool = Pool::get();
  Pool::Lock lock = pool.lock();
  status_->needed = true;
  if (!status_->finished() && !missed_cache_) {
    lock.unlock();
    read_cache();
    lock.lock();
  }
  if (!entry_) {
    pool.resume_after_fork(lock);
    want(lock, Priority::kDemand);
    pool.wait(lock, [&] { return status_->finished() || closed_; });
    unwant(lock, Priority::kDemand, Unwanted::kFinish);
  }
  if (status_->error) throw Error(*status_->error);
  if (!entry_) fail(ErrorKind::kCancelled, "cannot compile ", describe(), ": the process is exiting");
  const std::shared_ptr<const std::string> entry = entry_;
  lock.unlock();
  try {
    return decode_entry(*entry);
  } catch (const Error&) {
    if (!distrust_cache()) throw;
    return wait();
  }
}

bool Job::poll() {
  Pool::Lock lock = Pool::get().lock();
  if (status_->finished() && status_->error) throw Error(*status_->error);
  if (status_->finished()) return true;
  Pool::get().resume_after_fork(lock);
  if (!std::exchange(polled_, true)) want(lock, Priority::kDemand);
  return false;
}

bool Job::distrust_cache() {
  Pool::Lock lock = Pool::get().lock();
  if (status_->state != State::kCached) return false;
  cache_distrusted_ = true;
  entry_.reset();
  status_->state = State::kIdle;
  reschedule(lock);
  return true;
}

bool Job::seems_available() {
  {
    const Pool::Lock lock = Pool::get().lock();
    if (entry_) return true;
  }
  return context_->cache.contains(spec_.key);
}

bool Job::is_available() {
  {
    const Pool::Lock lock = Pool::get().lock();
    if (entry_) return true;
  }
  return read_cache();
}

bool Job::is_under_way() {
  const Pool::Lock lock = Pool::get().lock();
  return !attempts_.empty();
}

bool Job::came_from_cache() {
  const Pool::Lock lock = Pool::get().lock();
  return status_->state == State::kCached;
}

Wants::~Wants() {
  Pool::Lock lock = Pool::get().lock();
  for (const auto& [job, priority] : wanted_) job->unwant(lock, priority, Job::Unwanted::kFinish);
}

void Wants::add(std::shared_ptr<Job> job, Priority priority) {
  Job& added = *wanted_.emplace_back(std::move(job), priority).first;
  Pool::Lock lock = Pool::get().lock();
  added.want(lock, priority);
}

}  // namespace kpk
