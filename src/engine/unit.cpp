#include "engine/unit.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/core.hpp"

namespace kpk {
namespace {

using life::Action;
using life::Phase;
using life::Step;

// Below this many seconds, the compiler's own threads cost more than they save.
constexpr double kWorthSplitting = 0.25;
// How many look-ups in the remote cache run at once. One of them may fetch a batch.
constexpr unsigned kRemoteLookUps = 8;
// How often a unit looks again while another process has its lease.
constexpr std::chrono::milliseconds kUrgentRetry{10};
constexpr std::chrono::milliseconds kRetry{50};
// Guesses are dropped and wanted again many times a second, and must not ask the remote cache each time.
constexpr std::chrono::seconds kFreshMiss{10};

bool is_yielding(Want want) { return want.priority == Priority::kBackground && want.intent == Intent::kSomeday; }

}  // namespace

Unit::Unit(Core& core, Recipe recipe)
    : core_(core),
      recipe_(std::move(recipe)),
      status_(std::make_shared<UnitStatus>(
          UnitStatus{.is_counted = recipe_.is_counted(),
                     .predicted_seconds = recipe_.own_seconds(),
                     .label = recipe_.options.kernels.empty() ? recipe_.label : recipe_.options.kernels[0],
                     .is_superseded = recipe_.has_fallback})) {
  core_.tracker->add(status_);
}

void Unit::note_request() {
  apply(life::Event::kRequest);
  follow_wants();
}

void Unit::add_want(Want want) {
  if (want.priority != Priority::kBackground && !status_->is_needed) {
    status_->is_late = want.priority == Priority::kDemand && core_.tracker->note_readiness();
    status_->is_needed = true;
    core_.scheduler.announce_change();
  }
  ++wants_[static_cast<size_t>(want.priority)];
  if (want.intent == Intent::kGuess) ++guesses_;
  if (is_yielding(want)) ++yielding_wants_;
  const bool is_sooner = want.priority == Priority::kNeeded && want.rank < rank_;
  if (is_sooner) rank_ = want.rank;
  if (is_sooner && priority_ == Priority::kNeeded) apply(life::Event::kWant);
  follow_wants();
}

void Unit::remove_want(Want want, bool stops) {
  --wants_[static_cast<size_t>(want.priority)];
  if (want.intent == Intent::kGuess) --guesses_;
  if (is_yielding(want)) --yielding_wants_;
  follow_wants(stops);
}

void Unit::note_prepared() {
  if (!std::exchange(is_prepared_, true)) apply(life::Event::kUnblock);
}

void Unit::reject() {
  apply(life::Event::kReject);
  follow_wants();
}

void Unit::close() {
  for (const std::shared_ptr<Unit>& piece : Units(pieces_)) piece->close();
  apply(life::Event::kClose);
}

void Unit::note_requested_by(const SharedRecipe& recipe) {
  const auto is_replaced = [&](const std::weak_ptr<const Recipe>& known) {
    return known.expired() || (!known.owner_before(recipe) && !recipe.owner_before(known));
  };
  std::erase_if(requested_by_, is_replaced);
  requested_by_.push_back(recipe);
}

bool Unit::is_to_keep() const {
  return is_kept_ || !std::ranges::all_of(requested_by_, &std::weak_ptr<const Recipe>::expired);
}

bool Unit::is_foreseen() const { return !is_over() && std::reduce(wants_.begin(), wants_.end()) > guesses_; }

/// Tells the phase if the highest want is no longer the one that it knows.
void Unit::follow_wants(bool stops) {
  std::optional<Priority> highest;
  for (size_t i = 0; i < kPriorityCount && !highest && !is_over(); ++i) {
    if (wants_[i] > 0) highest = static_cast<Priority>(i);
  }
  const std::optional<Priority> before = std::exchange(priority_, highest);
  if (highest == before) return;
  if (!highest) {
    apply(stops ? life::Event::kStop : life::Event::kUnwant);
    return;
  }
  if (!before || *highest < *before) order_ = core_.scheduler.next_order();
  apply(life::Event::kWant);
}

void Unit::apply(life::Event event) {
  const life::Transition transition = life::next(phase_, event);
  const bool was_over = is_over();
  phase_ = transition.phase;
  if (is_over()) priority_.reset();
  for (const Action action : transition.actions) perform(action);
  show();
  if (was_over || !is_over()) return;
  if (const std::shared_ptr<Unit> link = link_.lock()) link->look_at_pieces();
}

void Unit::perform(Action action) {
  switch (action) {
    case Action::kRewind:
      rewind();
      break;
    case Action::kQueue:
      queue();
      break;
    case Action::kWithdraw:
      if (current_ != nullptr) drop(*current_);
      break;
    case Action::kRaise:
      raise();
      break;
    case Action::kForward: {
      const bool yields = wants_[static_cast<size_t>(Priority::kBackground)] == yielding_wants_;
      const Intent intent = yields ? Intent::kSomeday : Intent::kAhead;
      want_pieces(phase_ == Phase::kBlocked ? std::optional(Want{*priority_, intent, rank()}) : std::nullopt, false);
      look_at_pieces();
      break;
    }
    case Action::kCancel:
      for (Attempt* const attempt : std::vector(attempts_)) drop(*attempt);
      want_pieces(std::nullopt, true);
      break;
    case Action::kDiscard:
      entry_.reset();
      trusts_cache_ = false;
      move_past(Step::kRemote);
      break;
  }
}

void Unit::rewind() {
  const bool has_faltered = std::exchange(status_->error, std::nullopt).has_value();
  if (trusts_cache_ && (has_faltered || Clock::now() - last_miss_ > kFreshMiss)) step_ = Step::kLocal;
  shortages_ = 0;
}

void Unit::move_past(Step step) {
  step_ = std::max(step_, life::step_after(step, core_.store.remote() != nullptr, bool(recipe_.list_pieces)));
  if (step_ == Step::kListPieces && !pieces_.empty()) step_ = Step::kCompile;
}

void Unit::queue() {
  current_ = nullptr;
  const auto has_code = [](const std::shared_ptr<Unit>& piece)
                            KPK_REQUIRES(schedule_mutex) { return piece->entry_ != nullptr; };
  try {
    if (step_ != Step::kLocal && !is_prepared_) {
      core_.note_unprepared(weak_from_this());
    } else if (step_ != Step::kCompile || std::ranges::all_of(pieces_, has_code)) {
      const std::shared_ptr<Attempt> attempt = make_attempt();
      attempts_.reserve(attempts_.size() + 1);
      const auto body = [self = shared_from_this(), own = attempt.get()](Worker& worker) { self->run(*own, worker); };
      core_.submit(recipe_.owner, step_ == Step::kRemote ? core_.scheduler.io() : core_.scheduler.compute(), attempt,
                   body);
      current_ = attempt.get();
      attempts_.push_back(current_);
      return;
    }
  } catch (...) {
    take_error(current_error());
    return;
  }
  apply(life::Event::kBlock);
}

std::shared_ptr<Unit::Attempt> Unit::make_attempt() {
  const Priority priority = *priority_;
  auto attempt = std::make_shared<Attempt>();
  attempt->step = step_;
  attempt->priority = priority;
  attempt->order = order_;
  attempt->rank = rank();
  attempt->budget = step_ == Step::kRemote ? Budget{kRemoteLookUps} : core_.budget;
  // The local look-ups go before all compiles, so that progress knows early how much is left to compile.
  attempt->quick = step_ == Step::kLocal;
  if (status_->is_elsewhere)
    attempt->not_before = Clock::now() + (priority == Priority::kDemand ? kUrgentRetry : kRetry);
  if (shortages_ > 0 && priority != Priority::kDemand) attempt->not_before = Clock::now() + kRetry * (1U << shortages_);

  if (step_ == Step::kCompile) {
    attempt->yields = priority == Priority::kBackground && wants_[static_cast<size_t>(priority)] == yielding_wants_;
    attempt->memory = predict_memory(recipe_.bytes, recipe_.data_bytes);
    attempt->cost = status_->predicted_seconds;
    if (attempt->cost >= kWorthSplitting && !recipe_.list_pieces && !recipe_.options.is_reproducible)
      attempt->max_threads = std::max(static_cast<unsigned>(recipe_.options.kernels.size()), 1U);
  } else if (RemoteClient* const remote = core_.store.remote(); remote != nullptr && step_ <= Step::kRemote) {
    remote->expect(recipe_.key);
  }
  return attempt;
}

/// A task that has started is asked to stop, and still reports.
void Unit::drop(Attempt& attempt) {
  if (current_ == &attempt) current_ = nullptr;
  attempt.cancelled = true;
  if (attempt.is_started()) return;
  std::erase(attempts_, &attempt);
  core_.withdraw(recipe_.owner, attempt);
}

/// A compile that has started at the lowest priority barely runs on a busy machine, and raising it takes a privilege.
/// Without that, demand gets a second attempt, and the first to finish wins.
void Unit::raise() {
  Attempt& attempt = *current_;
  // In a forked child, a task that was running is in the queue again, where its priority is its place.
  if (!attempt.is_started()) {
    drop(attempt);
    apply(life::Event::kStarve);
    return;
  }
  if (attempt.priority >= *priority_) attempt.rank = rank();
  if (attempt.priority <= *priority_) return;
  const int worker = attempt.worker_id;
  const bool is_demoted = attempt.is_compiling && attempt.priority == Priority::kBackground;
  if (!is_demoted || (worker != 0 && set_niceness(worker, process_niceness()))) {
    attempt.priority = *priority_;
  } else if (priority_ == Priority::kDemand) {
    apply(life::Event::kStarve);
  }
}

void Unit::want_pieces(std::optional<Want> want, bool stops) {
  if (pieces_.empty()) return;
  const std::optional<Want> before = std::exchange(want_of_pieces_, want);
  // They are queued in the order in which they are wanted, so the longest go first.
  Units pieces = pieces_;
  std::ranges::stable_sort(pieces, std::greater(), [](const auto& piece) { return piece->recipe_.own_seconds(); });
  // The link hears nothing meanwhile, so that its own phase stays as it is until every piece has its want.
  for (const std::shared_ptr<Unit>& piece : pieces) {
    piece->link_.reset();
    if (want && !before) piece->note_request();
    if (want) piece->add_want(*want);
    if (before) piece->remove_want(*before, stops);
    piece->link_ = weak_from_this();
  }
}

void Unit::look_at_pieces() {
  if (phase_ != Phase::kBlocked || pieces_.empty()) return;
  bool have_all_code = true;
  for (const std::shared_ptr<Unit>& piece : pieces_) {
    if (piece->status_->error) {
      take_error(*piece->status_->error);
      return;
    }
    have_all_code = have_all_code && piece->entry_ != nullptr;
  }
  if (have_all_code) apply(life::Event::kUnblock);
}

void Unit::take_code(life::Event event, Entry entry) {
  if (is_over()) return;
  entry_ = std::move(entry);
  apply(event);
  pieces_.clear();
}

void Unit::take_error(Error error) {
  // Where compiling is forbidden, the code may yet reach a cache.
  const bool may_pass = error.is_transient() || error.kind() == ErrorKind::kNoImage;
  status_->error = std::move(error);
  apply(may_pass ? life::Event::kFalter : life::Event::kFail);
}

/// Brings the status in line with the phase, and wakes those who wait.
void Unit::show() {
  using State = UnitStatus::State;
  const auto is_compiling = [](const Attempt* attempt) KPK_REQUIRES(schedule_mutex) {
    return attempt->is_started() && attempt->is_compiling && !attempt->cancelled;
  };
  State state = phase_ == Phase::kIdle || phase_ == Phase::kClosed ? State::kIdle : State::kQueued;
  if (std::ranges::any_of(attempts_, is_compiling)) state = State::kCompiling;
  if (phase_ == Phase::kCached) state = State::kCached;
  if (phase_ == Phase::kCompiled) state = State::kCompiled;
  if (phase_ == Phase::kFaltered || phase_ == Phase::kFailed) state = State::kFailed;

  const State before = std::exchange(status_->state, state);
  if (state != before && state == State::kCompiling) status_->started = Clock::now();
  if (state != before && status_->is_finished()) {
    status_->seconds = Seconds(Clock::now() - status_->started).count();
    status_->is_elsewhere = false;
  }
  if (state != before || phase_ == Phase::kClosed) core_.scheduler.announce_change();
}

}  // namespace kpk
