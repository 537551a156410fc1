#include "compile/job.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "package/spelling.hpp"

namespace kpk {
namespace {

// Below this, the compiler's own threads cost more than they save.
constexpr double kWorthSplitting = 0.25;

// How often a process looks again while another has the unit, or the host's CPUs.
constexpr std::chrono::milliseconds kUrgentRetry{10};
constexpr std::chrono::milliseconds kRetry{50};

size_t index_of(Priority priority) { return static_cast<size_t>(priority); }

/// Whether trying again could end differently.
bool is_transient(const Error& error) { return error.kind() == ErrorKind::kOutOfMemory; }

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
  if (status_->error && is_transient(*status_->error)) {
    status_->error.reset();
    status_->state = State::kIdle;
  }
  const std::optional<Priority> before = wanted();
  ++wants_[index_of(priority)];
  if (wanted() != before) order_ = Pool::get().next_order(lock);
  mark_needed(lock, priority);
  reschedule(lock);
}

void Job::mark_needed(Pool::Lock& lock, Priority priority) {
  if (priority == Priority::kBackground || status_->needed) return;
  status_->late = priority == Priority::kDemand && context_->tracker.has_been_ready(lock);
  status_->needed = true;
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
    const bool compiling = compiling_ > 0;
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
    // The driver's compiler needs a context, so it stays in this process.
    task->is_isolated = context_->worker_program.is_usable() && spec_.options.compiler == Compiler::kNvptx;
    task->budget = context_->budget;
    task->not_before = std::min(retry_at_, Clock::now() + (priority == Priority::kDemand ? kUrgentRetry : kRetry));
    // All cache look-ups go first, so that progress knows early how much is left to compile.
    task->quick = !missed_cache_ || (context_->fleet && !missed_remote_);
    if (task->quick && context_->fleet) context_->fleet->expect(spec_.key);
    if (!task->quick) {
      task->gives_way = priority == Priority::kBackground && !is_expected_;
      task->memory = predict_memory(spec_.bytes, spec_.data_bytes);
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

bool Job::accept(const Fleet::Entry& entry) {
  if (!entry) return false;
  Pool::Lock lock = Pool::get().lock();
  const bool is_first = !status_->finished() && status_->counted;
  finish(lock, State::kCached, entry, std::nullopt);
  lock.unlock();
  if (is_first) context_->cache.count_hit(*entry);
  return true;
}

bool Job::accept_remote(const Fleet::Entry& entry) {
  if (!entry || cache_distrusted_) return false;
  context_->cache.store(spec_.key, *entry);
  return accept(entry);
}

bool Job::read_cache() {
  Lookup found = cache_distrusted_ ? Lookup{.miss = Miss::kRejected} : context_->cache.look_up(spec_.key);
  {
    const Pool::Lock lock = Pool::get().lock();
    missed_cache_ = !found.entry;
    miss_ = found.miss;
  }
  return found.entry && accept(std::make_shared<const std::string>(std::move(*found.entry)));
}

void Job::look_up() {
  if (read_cache() || !context_->fleet || accept_remote(context_->fleet->fetch(spec_.key, context_->cache))) return;
  const Pool::Lock lock = Pool::get().lock();
  missed_remote_ = true;
}

/// The share has no threads if there is no point in waiting any longer.
HostBudget::Share Job::wait_for_share(Task& task, const std::string& lock_folder) {
  Pool& pool = Pool::get();
  for (Pool::Lock lock = pool.lock(); !task.cancelled && wanted() && !pool.is_awaited(lock); lock.lock()) {
    const Priority priority = task.priority;
    lock.unlock();
    HostBudget::Share share = context_->host_budget.try_take(lock_folder, context_->cache.access(), task, priority);
    if (share.threads > 0 || (context_->cache.contains(spec_.key) && read_cache())) return share;
    std::this_thread::sleep_for(kUrgentRetry);
  }
  return {};
}

/// Compiles the unit, unless another process does or has done.
void Job::take_turn(Task& task) {
  const std::string lock_folder = context_->cache.lock_folder();
  const HostBudget::Share share = wait_for_share(task, lock_folder);
  if (share.threads == 0) return;

  Pool::Lock lock = Pool::get().lock();
  const Lease::Urgency urgency =
      task.priority == Priority::kBackground ? Lease::Urgency::kBackground : Lease::Urgency::kUrgent;
  HeartbeatMonitor watch = monitor_;
  lock.unlock();
  const Lease lease(lock_folder, context_->cache.access(), spec_.key, urgency, watch);
  // Whoever had a lease stored its result before it let go.
  if (lease.state() != Lease::State::kTaken && read_cache()) return;
  Fleet::Claim claim(lease.state() != Lease::State::kTaken ? context_->fleet.get() : nullptr, spec_.key,
                     urgency == Lease::Urgency::kUrgent);
  if (accept_remote(claim.entry())) return;
  const bool is_taken = lease.state() == Lease::State::kTaken || (claim.is_taken() && !cache_distrusted_);
  lock.lock();
  monitor_ = watch;
  const bool is_news = !std::exchange(status_->elsewhere, is_taken) && is_taken;
  if (is_taken) retry_at_ = Clock::now() + kRetry;
  lock.unlock();
  if (is_news) context_->log.info("another process is compiling ", describe());
  if (is_taken) return;
  if (lease.state() == Lease::State::kSilent) {
    context_->log.warn("waited ", format_duration(kSilenceLimit),
                       " for a process that has stopped, so this one compiles ", describe());
  }

  std::optional<Pulse> pulse;
  if (share.locks || lease.state() == Lease::State::kHeld || context_->fleet) {
    try {
      pulse.emplace([&] {
        lease.heartbeat();
        if (share.locks) share.locks->heartbeat();
        claim.heartbeat();
      });
    } catch (const Error& error) {
      context_->log.debug("other processes may compile this unit too: ", error.what());
    }
  }
  const Fleet::Entry entry = compile(task, share.threads + task.spare_threads);
  pulse.reset();
  claim.upload(entry);
  lock.lock();
  finish(lock, State::kCompiled, entry, std::nullopt);
  lock.unlock();
}

Fleet::Entry Job::compile(Task& task, unsigned threads) {
  Pool::Lock lock = Pool::get().lock();
  ++compiling_;
  reschedule(lock);
  Miss miss = miss_;
  lock.unlock();
  const auto leave = [](Job* job) {
    const Pool::Lock held = Pool::get().lock();
    --job->compiling_;
  };
  const std::unique_ptr<Job, decltype(leave)> inside(this);

  if (!spec_.options.kernels.empty())
    miss = context_->cache.count_miss(miss, compiler_identity(spec_.options.compiler));
  const SharedBytes text = spec_.read_text();
  const Clock::time_point start = Clock::now();
  const std::string cubin = run_compiler(task, text.view, threads);
  const Seconds took = Clock::now() - start;
  auto entry = std::make_shared<const std::string>(encode_entry(spec_.key, cubin, took));
  context_->cache.store(spec_.key, *entry);
  context_->log.info("compiled ", describe(), " for ", spec_.options.target.sm_name(), " in ", format_duration(took),
                     " (cache: ", miss_name(miss), ')');
  return entry;
}

std::string Job::run_compiler(Task& task, std::string_view text, unsigned threads) {
  const CompileControl control{threads, &task.cancelled};
  if (task.is_isolated && context_->worker_program.is_usable()) {
    const auto note = [&](const std::string& reason) {
      context_->log.info("compiling on threads, since there is no worker process: ", reason);
    };
    auto cubin =
        context_->worker_program.compile(text, spec_.options, control, {task.on_low_worker, &task.worker, note});
    if (cubin) return std::move(*cubin);
  }
  return compile_ptx(text, spec_.options, control);
}

void Job::run(Task& task) {
  std::optional<Error> error;
  try {
    task.quick ? look_up() : take_turn(task);
    context_->cache.evict_if_due();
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
  mark_needed(lock, Priority::kDemand);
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

Fleet::Entry Job::entry() {
  const Pool::Lock lock = Pool::get().lock();
  return entry_;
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
  if (use_ == Use::kSoon) added.expect_use(lock);
  added.want(lock, priority);
}

}  // namespace kpk
