#include "compile/tracker.hpp"

#include <algorithm>
#include <span>

#include "package/spelling.hpp"

namespace kpk {
namespace {

using State = UnitStatus::State;

// The predictions count as this many seconds of measurement, so that one small unit cannot swing the ETA.
constexpr double kPriorSeconds = 0.5;
// A running compile may be late, so it never counts as further along than this.
constexpr double kFurthestRunning = 0.9;
constexpr size_t kLongestLabel = 120;

void write_names(const std::vector<std::string>& names, std::span<char> buffer) {
  std::string text;
  for (const std::string& name : names) {
    const std::string line = cat(text.empty() ? "" : "\n", printable(short_name(name), kLongestLabel));
    if (text.size() + line.size() >= buffer.size()) break;
    text += line;
  }
  std::ranges::copy(text, buffer.begin());
}

}  // namespace

void Tracker::add(Pool::Lock& /*lock*/, std::shared_ptr<const UnitStatus> status) {
  if (status->finished()) {
    count_finished(*status, false);
    return;
  }
  unsettled_.push_back(std::move(status));
  // Keeps the list short in a loader whose progress nobody reads.
  if (scope_ == Scope::kOpen && unsettled_.size() > settle_at_) {
    settle();
    settle_at_ = 2 * unsettled_.size();
  }
}

bool Tracker::is_pending(const UnitStatus& unit) const {
  return !unit.finished() && (scope_ == Scope::kFixed || unit.state != State::kIdle);
}

void Tracker::count_finished(const UnitStatus& unit, bool was_waiting) {
  const bool compiled = unit.state == State::kCompiled && was_waiting;
  if (unit.error && scope_ == Scope::kFixed) failures_.push_back({*unit.error, unit.needed});
  if (compiled) {
    predicted_seconds_ += unit.predicted_seconds;
    measured_seconds_ += unit.seconds;
  }
  finished_cost_ += unit.predicted_seconds;
  if (!unit.counted) return;
  if (compiled && unit.late) ++compiled_late_;
  kpk_counts& counts = unit.needed ? needed_ : background_;
  ++counts.total;
  ++counts.done;
  if (unit.state == State::kFailed) {
    ++counts.failed;
  } else if (!compiled) {
    ++counts.cached;
  }
}

/// Moves finished units into the sums, and forgets those whose job is gone.
void Tracker::settle() {
  std::erase_if(unsettled_, [&](const std::shared_ptr<const UnitStatus>& unit) {
    if (unit->finished()) count_finished(*unit, true);
    return unit->finished() || (scope_ == Scope::kOpen && unit.use_count() == 1);
  });
}

bool Tracker::reached(Pool::Lock& /*lock*/, Goal goal) {
  // Units finish roughly in order, so the last one usually gives the answer.
  return cancelled || std::none_of(unsettled_.rbegin(), unsettled_.rend(), [&](const auto& unit) {
           return is_pending(*unit) && (goal == Goal::kDone || unit->needed);
         });
}

std::vector<Error> Tracker::errors(Pool::Lock& /*lock*/, Goal goal) {
  settle();
  std::vector<Error> errors;
  for (const Failure& failure : failures_) {
    if (goal == Goal::kDone || failure.needed) errors.push_back(failure.error);
  }
  return errors;
}

Progress Tracker::measure(Pool::Lock& lock, std::vector<std::string>& compiling) {
  const bool was_done = ended_.has_value();
  const double cost_before = finished_cost_;
  settle();
  const Clock::time_point now = Clock::now();
  const double slowness = (measured_seconds_ + kPriorSeconds) / (predicted_seconds_ + kPriorSeconds);

  Progress progress{};
  progress.size = sizeof progress;
  progress.needed = needed_;
  progress.background = background_;
  progress.compiled_after_ready = compiled_late_;
  bool any_pending = false;
  bool needed_pending = false;
  double cost_left = 0;
  const unsigned background_jobs = std::min(jobs_, Pool::get().background_jobs(lock));
  double time_left = 0;
  double cost_begun = 0;
  double longest = 0;
  for (const auto& unit : unsettled_) {
    if (!is_pending(*unit)) continue;
    any_pending = true;
    needed_pending = needed_pending || unit->needed;
    (unit->needed ? progress.needed : progress.background).total += unit->counted ? 1 : 0;
    if (unit->elsewhere && unit->counted) ++progress.elsewhere_count;
    double begun = 0;
    if (unit->state == State::kCompiling) {
      begun = std::min(Seconds(now - unit->started).count() / slowness, kFurthestRunning * unit->predicted_seconds);
      if (unit->counted) compiling.push_back(unit->label);
    }
    cost_begun += begun;
    cost_left += unit->predicted_seconds - begun;
    time_left += (unit->predicted_seconds - begun) / (unit->needed ? jobs_ : background_jobs);
    longest = std::max(longest, unit->predicted_seconds - begun);
  }

  const bool done = !any_pending || cancelled;
  if (was_done && !done && scope_ == Scope::kOpen) {
    finished_cost_ -= cost_before;
    fraction_ = 0;
    started_ = now;
  }
  if (!done) ended_.reset();
  if (done && !ended_) ended_ = now;
  const double cost_done = finished_cost_ + cost_begun;
  fraction_ = any_pending ? std::max(fraction_, cost_done / (cost_done + cost_left)) : 1;

  progress.fraction = fraction_;
  progress.elapsed_seconds = Seconds(ended_.value_or(now) - started_).count();
  progress.eta_seconds = done ? 0 : slowness * std::max(time_left, longest);
  progress.ready = !needed_pending && needed_.failed == 0 ? 1 : 0;
  progress.done = done ? 1 : 0;
  progress.paused = paused ? 1 : 0;
  progress.cancelled = cancelled ? 1 : 0;
  progress.compiling_count = static_cast<uint32_t>(compiling.size());
  return progress;
}

Progress Tracker::progress() {
  std::vector<std::string> compiling;
  Pool::Lock lock = Pool::get().lock();
  Progress progress = measure(lock, compiling);
  lock.unlock();
  write_names(compiling, progress.compiling);
  return progress;
}

}  // namespace kpk
