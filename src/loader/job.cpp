#include "loader/job.hpp"

#include <algorithm>
#include <utility>

#include "binary/fatbin.hpp"
#include "compiler/ptxas_program.hpp"

namespace kpk {
namespace {

// Below this many seconds, the compiler's own threads cost more than they save.
constexpr double kWorthSplitting = 0.25;
// How many look-ups in the remote cache run at once. One of them may fetch a batch.
constexpr unsigned kRemoteLookUps = 8;
// How often a job looks again while another process has its lease.
constexpr std::chrono::milliseconds kUrgentRetry{10};
constexpr std::chrono::milliseconds kRetry{50};

std::shared_ptr<UnitStatus> status_for(const UnitSpec& unit) {
  const std::vector<std::string>& kernels = unit.options.kernels;
  return std::make_shared<UnitStatus>(
      UnitStatus{.counted = !kernels.empty() || !unit.label.empty(),
                 .predicted_seconds = predict_seconds(unit.instructions, kernels.size()),
                 .label = kernels.empty() ? unit.label : kernels[0]});
}

}  // namespace

void prepare_compiler(const Compiler& compiler, Arch target, int ordinal) {
  const bool is_first = !compiler.is_prepared();
  compiler.prepare(target, ordinal);
  // The driver and its compiler have now registered their exit handlers, which must not run beside a compile.
  if (is_first) Scheduler::hook_exit();
}

/// One stage of a job, on an executor.
struct Job::Attempt : Task {
  Stage stage = Stage::kLocal;
  Executor* executor = nullptr;
  std::atomic<int> worker_id = 0;
  bool is_compiling KPK_GUARDED_BY(schedule_mutex) = false;
};

Job::Job(Engine& engine, UnitSpec unit, int ordinal)
    : engine_(engine), unit_(std::move(unit)), ordinal_(ordinal), status_(status_for(unit_)) {
  const Lock lock(schedule_mutex);
  engine_.tracker().add(status_);
}

bool Job::is_isolated() const {
  const CompilerFacts::Place place = unit_.compiler->facts().place;
  return place == CompilerFacts::Place::kProgram ||
         (place == CompilerFacts::Place::kHostOrWorker && engine_.producer().worker_program().is_usable());
}

/// A worker process prepares its compiler itself.
bool Job::needs_compiler_here() const { return unit_.may_compile && (!is_isolated() || unit_.compiler->is_prepared()); }

void Job::prepare() {
  engine_.open_remote(unit_.options.target.number);
  if (needs_compiler_here()) prepare_compiler(*unit_.compiler, unit_.options.target, ordinal_);
}

void Job::note_use() { engine_.note_use(unit_.key, unit_.options.target.number); }

bool Job::is_prepared() const {
  const RemoteClient* const remote = engine_.producer().remote();
  return (remote == nullptr || remote->store() != nullptr) && (!needs_compiler_here() || unit_.compiler->is_prepared());
}

std::optional<Priority> Job::wanted() const {
  if (is_closed_ || status_->finished()) return std::nullopt;
  for (size_t i = 0; i < kPriorityCount; ++i) {
    if (wants_[i] > 0) return static_cast<Priority>(i);
  }
  return std::nullopt;
}

void Job::want(Priority priority) {
  const std::optional<Priority> before = wanted();
  if (status_->error && status_->error->is_transient()) {
    status_->error.reset();
    status_->state = State::kIdle;
  }
  ++wants_[static_cast<size_t>(priority)];
  if (wanted() != before) order_ = engine_.scheduler().next_order();
  mark_needed(priority);
  reschedule();
}

void Job::mark_needed(Priority priority) {
  if (priority == Priority::kBackground || status_->needed) return;
  status_->late = priority == Priority::kDemand && engine_.tracker().has_been_ready();
  status_->needed = true;
}

void Job::unwant(Priority priority, Unwanted running) {
  --wants_[static_cast<size_t>(priority)];
  if (!wanted() && running == Unwanted::kStop) cancel_attempts();
  reschedule();
}

void Job::want_as_guess() {
  is_guess_ = true;
  want(Priority::kBackground);
}

void Job::unwant_as_guess(Unwanted running) {
  is_guess_ = false;
  unwant(Priority::kBackground, running);
}

void Job::cancel_attempts() {
  for (const auto& attempt : attempts_) attempt->cancelled = true;
  for (const auto& piece : pieces_) piece->cancel_attempts();
}

void Job::close() {
  is_closed_ = true;
  for (const auto& piece : pieces_) piece->close();
  reschedule();
}

bool Job::is_idle() const {
  return attempts_.empty() &&
         std::ranges::all_of(pieces_, [](const auto& piece) KPK_REQUIRES(schedule_mutex) { return piece->is_idle(); });
}

/// Wants the pieces as much as this job is wanted, and fails it if one of them has failed.
bool Job::awaits_pieces() {
  bool awaits = false;
  const std::optional<Priority> now = wanted();
  const std::optional<Priority> before = std::exchange(pieces_priority_, now);
  for (const std::shared_ptr<Job>& piece : pieces_) {
    piece->is_expected_ = is_expected_;
    if (now && now != before) piece->want(*now);
    if (before && now != before) piece->unwant(*before, Unwanted::kFinish);
    if (now && piece->status_->error) {
      status_->error = piece->status_->error;
      status_->state = State::kFailed;
    }
    awaits = awaits || !piece->entry_;
  }
  if (wanted() != now) return awaits_pieces();
  if (entry_) std::erase_if(pieces_, [](const auto& piece) KPK_REQUIRES(schedule_mutex) { return piece->is_idle(); });
  return awaits;
}

/// Brings the attempts and the status in line with what is wanted.
void Job::reschedule() {
  const bool is_held_up = awaits_pieces();
  const std::optional<Priority> priority = wanted();
  bool is_compiling = false;
  std::erase_if(attempts_, [&](const std::shared_ptr<Attempt>& attempt) KPK_REQUIRES(schedule_mutex) {
    if (is_closed_ || status_->finished()) attempt->cancelled = true;
    is_compiling = is_compiling || (attempt->started() && attempt->is_compiling);
    if (attempt->started() || (attempt->priority == priority && !attempt->cancelled)) return false;
    attempt->executor->withdraw(attempt);
    return true;
  });
  if (priority && !is_held_up && !raise_attempt(*priority)) submit(*priority);
  if (!status_->finished()) {
    const State waiting = attempts_.empty() && !priority ? State::kIdle : State::kQueued;
    if (is_compiling && status_->state != State::kCompiling) status_->started = Clock::now();
    status_->state = is_compiling ? State::kCompiling : waiting;
  }
  engine_.scheduler().announce_change();
}

/// Gives an attempt under way at least this priority, and says whether there is one that will do. A compile that has
/// started at the lowest priority barely runs on a busy machine, and raising it takes a privilege. Without that, demand
/// gets a second attempt, and the first to finish wins.
bool Job::raise_attempt(Priority priority) {
  for (const std::shared_ptr<Attempt>& attempt : attempts_) {
    if (attempt->cancelled) continue;
    if (attempt->priority <= priority) return true;
    const int worker = attempt->worker_id;
    const bool is_demoted = attempt->is_compiling && attempt->priority == Priority::kBackground;
    if (!is_demoted || (worker != 0 && set_niceness(worker, process_niceness()))) {
      attempt->priority = priority;
      return true;
    }
    if (priority != Priority::kDemand) return true;
  }
  return false;
}

void Job::submit(Priority priority) {
  try {
    Scheduler& scheduler = engine_.scheduler();
    auto attempt = std::make_shared<Attempt>();
    attempt->run = [self = shared_from_this(), own = attempt.get()](Worker& worker) { self->run(*own, worker); };
    attempt->stage = stage_;
    attempt->executor = stage_ == Stage::kRemote ? &scheduler.io() : &scheduler.compute();
    attempt->priority = priority;
    attempt->order = order_;
    attempt->budget = stage_ == Stage::kRemote ? Budget{kRemoteLookUps} : engine_.settings().budget;
    // The local look-ups go before all compiles, so that progress knows early how much is left to compile.
    attempt->quick = stage_ == Stage::kLocal;
    if (status_->elsewhere)
      attempt->not_before = Clock::now() + (priority == Priority::kDemand ? kUrgentRetry : kRetry);
    if (stage_ == Stage::kCompile) {
      attempt->gives_way = priority == Priority::kBackground && !is_expected_ && !is_guess_;
      attempt->memory = predict_memory(unit_.bytes, unit_.data_bytes);
      attempt->cost = status_->predicted_seconds;
      if (attempt->cost >= kWorthSplitting && !unit_.list_pieces && !unit_.options.is_reproducible)
        attempt->max_threads = std::max(static_cast<unsigned>(unit_.options.kernels.size()), 1U);
    } else if (RemoteClient* const remote = engine_.producer().remote();
               remote != nullptr && stage_ <= Stage::kRemote) {
      remote->expect(unit_.key);
    }
    attempts_.reserve(attempts_.size() + 1);
    scheduler.submit(*attempt->executor, attempt);
    attempts_.push_back(std::move(attempt));
  } catch (...) {
    status_->error = current_error();
    status_->state = State::kFailed;
  }
}

void Job::finish(State state, Entry entry, std::optional<Error> error) {
  if (status_->finished()) return;
  status_->state = state;
  status_->error = std::move(error);
  status_->seconds = Seconds(Clock::now() - status_->started).count();
  status_->elsewhere = false;
  entry_ = std::move(entry);
  reschedule();
}

void Job::run(Attempt& attempt, Worker& worker) {
  std::optional<Error> error;
  try {
    if (attempt.stage == Stage::kLocal) read_local();
    if (attempt.stage == Stage::kRemote) accept(Stage::kRemote, engine_.producer().read_remote(unit_.key));
    if (attempt.stage == Stage::kListPieces) list_pieces();
    if (attempt.stage == Stage::kCompile) compile(attempt, worker);
    engine_.schedule_upkeep();
  } catch (...) {
    // A result of the driver's is dropped, since it is not about the call that the application has made.
    const Error cause = current_error();
    error = Error(cause.kind(), cat("cannot compile ", unit_.describe(), ": ", cause.what()),
                  {.blames_image = cause.blames_image()});
  }
  const Lock lock(schedule_mutex);
  std::erase_if(attempts_, [&](const std::shared_ptr<Attempt>& each) { return each.get() == &attempt; });
  if (error && !attempt.cancelled) finish(State::kFailed, nullptr, std::move(error));
  reschedule();
  if (const std::shared_ptr<Job> link = link_.lock()) link->reschedule();
}

bool Job::read_local() {
  if (!trusts_cache_) return false;
  Entry entry = engine_.producer().read_local(unit_.key);
  for (const CacheKey key : unit_.other_keys) entry = entry ? entry : engine_.producer().read_local(key);
  return accept(Stage::kLocal, entry);
}

bool Job::seems_available() {
  const auto is_cached = [&](CacheKey key) { return engine_.cache().contains(key); };
  return entry() || is_cached(unit_.key) || std::ranges::any_of(unit_.other_keys, is_cached);
}

void Job::list_pieces() {
  Jobs pieces;
  for (UnitSpec& piece : unit_.list_pieces())
    pieces.push_back(std::make_shared<Job>(engine_, std::move(piece), ordinal_));
  // They are queued in the order in which they are wanted, so the longest go first.
  Jobs by_cost = pieces;
  std::ranges::stable_sort(by_cost, std::greater(), &Job::predicted_seconds);
  const Lock lock(schedule_mutex);
  stage_ = Stage::kCompile;
  if (!pieces_.empty()) return;
  pieces_ = std::move(pieces);
  pieces_priority_ = wanted();
  for (const std::shared_ptr<Job>& piece : by_cost) {
    piece->link_ = weak_from_this();
    piece->status_->superseded = true;  // The link reports a failure for it.
    piece->is_expected_ = is_expected_;
    if (pieces_priority_) piece->want(*pieces_priority_);
  }
}

SharedBytes Job::read_pieces() {
  Lock lock(schedule_mutex);
  const Jobs pieces = pieces_;
  lock.unlock();
  std::string fatbins;
  for (const std::shared_ptr<Job>& piece : pieces)
    fatbins += wrap_cubin(decode_entry(*piece->entry()), unit_.options.target);
  return SharedBytes::own(std::move(fatbins));
}

/// Finishes with what a stage has found in a cache, or after a miss moves on to the next stage.
bool Job::accept(Stage stage, const Entry& entry) {
  Lock lock(schedule_mutex);
  if (!entry || !trusts_cache_) {
    const bool has_remote = engine_.producer().remote() != nullptr;
    stage_ = std::max(stage_, stage == Stage::kLocal && has_remote ? Stage::kRemote : first_stage_of_compile());
    return false;
  }
  const bool is_first = !status_->finished() && status_->counted;
  finish(State::kCached, entry);
  lock.unlock();
  if (is_first) engine_.cache().count_hit(*entry);
  return true;
}

void Job::compile(Attempt& attempt, Worker& worker) {
  Lock lock(schedule_mutex);
  const Demand demand = attempt;
  LeaseWait lease_wait = lease_wait_;
  attempt.is_compiling = false;  // In a forked child, this may be its second run.
  lock.unlock();

  const auto priority = [&]() -> std::optional<Priority> {
    const Lock held(schedule_mutex);
    return !attempt.cancelled && wanted() ? std::optional(attempt.priority) : std::nullopt;
  };
  const auto on_start = [&] {
    const Lock held(schedule_mutex);
    attempt.is_compiling = true;
    status_->elsewhere = false;
    reschedule();
    return attempt.priority == Priority::kBackground;
  };
  const auto allow_fork = [&](const std::function<void()>& block) { attempt.executor->allow_fork(block); };
  std::optional<UnitSpec> link;
  if (unit_.list_pieces) link.emplace(unit_).read_text = [this] { return read_pieces(); };
  const Produced produced = engine_.producer().compile(
      link ? *link : unit_, {worker, demand, attempt.budget, attempt.spare_threads, trusts_cache_, lease_wait,
                             attempt.cancelled, attempt.worker_id, allow_fork, priority, on_start});

  if (produced.outcome == Produced::Outcome::kCached) accept(Stage::kCompile, produced.entry);
  lock.lock();
  lease_wait_ = lease_wait;
  if (produced.outcome == Produced::Outcome::kCompiled) finish(State::kCompiled, produced.entry);
  if (produced.outcome != Produced::Outcome::kLeasedElsewhere || std::exchange(status_->elsewhere, true)) return;
  lock.unlock();
  engine_.log().info("another process is compiling ", unit_.describe());
}

Job::Result Job::wait() {
  std::optional<Span> span;
  Lock lock(schedule_mutex);
  mark_needed(Priority::kDemand);
  if (!entry_) {
    const bool has_looked = stage_ != Stage::kLocal;
    lock.unlock();
    if (has_looked || !read_local()) {
      span.emplace(engine_.log().trace(), "wait", [&] { return "for " + unit_.describe(); });
      prepare();
    }
    lock.lock();
  }
  if (!entry_) {
    want(Priority::kDemand);
    engine_.scheduler().wait([&]() KPK_REQUIRES(schedule_mutex) { return is_over(); });
    unwant(Priority::kDemand, Unwanted::kFinish);
  }
  if (status_->error) throw Error(*status_->error);
  if (!entry_) fail(ErrorKind::kCancelled, "cannot compile ", unit_.describe(), ": the process is exiting");
  const Entry entry = entry_;
  Result result{.from_cache = status_->state == State::kCached};
  lock.unlock();
  span.reset();
  note_use();
  try {
    result.bytes = decode_entry(*entry);
    result.cubin = read_cubin(result.bytes);  // The driver is given no length, so the cubin is checked here.
    return result;
  } catch (const Error& error) {
    if (!result.from_cache || error.is_transient()) throw;
    distrust_cache();
    return wait();
  }
}

bool Job::poll() {
  if (!is_prepared()) prepare();
  const Lock lock(schedule_mutex);
  if (entry_) return true;
  if (status_->error && (is_polled_ || !status_->error->is_transient())) {
    if (std::exchange(is_polled_, false)) unwant(Priority::kDemand, Unwanted::kFinish);
    throw Error(*status_->error);
  }
  if (!std::exchange(is_polled_, true)) want(Priority::kDemand);
  if (!engine_.scheduler().start_threads()) {
    fail(ErrorKind::kOutOfMemory, "cannot start a thread to compile ", unit_.describe(),
         ". A look-up that waits needs none.");
  }
  return false;
}

void Job::distrust_cache() {
  prepare();
  const Lock lock(schedule_mutex);
  if (status_->state != State::kCached) return;
  trusts_cache_ = false;
  stage_ = first_stage_of_compile();
  entry_.reset();
  status_->state = State::kIdle;
  reschedule();
}

Entry Job::entry() {
  const Lock lock(schedule_mutex);
  return entry_;
}

bool Job::came_from_cache() {
  const Lock lock(schedule_mutex);
  return status_->state == State::kCached;
}

Wants::~Wants() {
  if (wanted_.empty()) return;
  const Lock lock(schedule_mutex);
  for (const auto& [job, priority] : wanted_) job->unwant(priority, Job::Unwanted::kFinish);
}

void Wants::add_longest_first(Jobs jobs) {
  std::ranges::stable_sort(jobs, std::greater(), &Job::predicted_seconds);
  add(jobs, Priority::kNeeded);
}

void Wants::add(const Jobs& jobs, Priority priority) {
  for (const std::shared_ptr<Job>& job : jobs) {
    if (!job->is_prepared() && !job->is_available()) job->prepare();
    wanted_.emplace_back(job, priority);
    const Lock lock(schedule_mutex);
    if (use_ == Use::kSoon) job->expect_use();
    job->want(priority);
  }
}

}  // namespace kpk
