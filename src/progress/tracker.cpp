#include "progress/tracker.hpp"

#include <algorithm>

#include "package/spelling.hpp"

namespace kpk {
namespace {

using State = UnitStatus::State;

// The predictions count as this many seconds of measurement, so that one small unit cannot swing the ETA.
constexpr double kPriorSeconds = 0.5;
// A running compile may be late, so it never counts as further along than this.
constexpr double kFurthestRunning = 0.9;
constexpr size_t kLongestLabel = 120;

}  // namespace

Status Tracker::Measurement::with_names() && {
  std::string text;
  for (const std::string& name : compiling) {
    const std::string line = cat(text.empty() ? "" : "\n", printable(short_name(name), kLongestLabel));
    if (text.size() + line.size() >= sizeof status.progress.compiling) break;
    text += line;
  }
  std::ranges::copy(text, status.progress.compiling);
  return std::move(status);
}

void Tracker::remove(const Obligation& obligation) {
  if (--obligations_.at(obligation) == 0) obligations_.erase(obligation);
}

void Tracker::add(std::shared_ptr<const UnitStatus> status) {
  const bool is_finished = status->is_finished();
  members_.push_back({std::move(status), is_finished});
  if (scope_ == Scope::kOpen && members_.size() > forget_at_) forget_departed();
}

/// Keeps the list short in a loader that opens and closes many packages.
void Tracker::forget_departed() {
  std::erase_if(members_, [&](const Member& member) {
    if (member.status.use_count() > 1) return false;
    if (member.status->is_finished()) departed_.add(member);
    return true;
  });
  forget_at_ = 2 * members_.size();
}

bool Tracker::is_pending(const UnitStatus& unit) const {
  return !unit.is_finished() && (scope_ == Scope::kFixed || unit.state != State::kIdle);
}

void Tracker::Finished::add(const Member& member) {
  const UnitStatus& unit = *member.status;
  const bool compiled = unit.state == State::kCompiled && !member.came_finished;
  if (compiled) {
    predicted_seconds += unit.predicted_seconds;
    measured_seconds += unit.seconds;
  }
  cost += unit.predicted_seconds;
  if (!unit.is_counted) return;
  if (compiled && unit.is_late) ++compiled_late;
  kpk_counts& counts = unit.is_needed ? needed : background;
  ++counts.total;
  ++counts.done;
  if (unit.state == State::kFailed) {
    ++counts.failed;
  } else if (!compiled) {
    ++counts.cached;
  }
}

bool Tracker::is_obliged(Goal goal) const {
  return std::ranges::any_of(obligations_, [&](const auto& entry) {
    return goal == Goal::kReady ? entry.first.holds_ready : entry.first.holds_done;
  });
}

bool Tracker::note_readiness() {
  if (!was_ready_) was_ready_ = has_reached(Goal::kReady);
  return was_ready_;
}

std::vector<std::string> Tracker::reasons_not_ready() const {
  size_t pending = 0;
  size_t failed = 0;
  for (const Member& member : members_) {
    const UnitStatus& unit = *member.status;
    if (unit.is_needed && is_pending(unit)) ++pending;
    if (unit.is_needed && unit.error && unit.is_counted && !unit.is_superseded) ++failed;
  }
  std::vector<std::string> reasons;
  if (pending > 0) reasons.push_back(count_of(pending, "needed unit") + " not yet compiled");
  if (failed > 0) reasons.push_back(count_of(failed, "needed unit") + " failed");
  for (const auto& [obligation, count] : obligations_) {
    if (obligation.holds_ready) reasons.push_back(obligation.reason);
  }
  return reasons;
}

bool Tracker::has_reached(Goal goal) const {
  if (is_obliged(goal)) return false;
  // Units finish roughly in order, so the search goes backwards from the one that was pending the last time.
  const size_t count = members_.size();
  for (size_t step = 0; step < count && !is_cancelled; ++step) {
    const size_t index = (last_pending_ + count - step) % count;
    const UnitStatus& unit = *members_[index].status;
    if (!is_pending(unit) || (goal == Goal::kReady && !unit.is_needed)) continue;
    last_pending_ = index;
    return false;
  }
  return true;
}

std::vector<Error> Tracker::errors(Goal goal) const {
  std::vector<Error> errors;
  for (const Member& member : members_) {
    const UnitStatus& unit = *member.status;
    if (unit.error && !unit.is_superseded && (goal == Goal::kDone || unit.is_needed)) errors.push_back(*unit.error);
  }
  return errors;
}

Tracker::Measurement Tracker::measure(Clock::time_point now, unsigned background_jobs) {
  if (scope_ == Scope::kOpen) forget_departed();
  Finished finished = departed_;
  for (const Member& member : members_) {
    if (member.status->is_finished()) finished.add(member);
  }
  const double slowness = (finished.measured_seconds + kPriorSeconds) / (finished.predicted_seconds + kPriorSeconds);

  Progress progress{.size = sizeof progress, .needed = finished.needed, .background = finished.background};
  std::vector<std::string> compiling;
  bool any_pending = is_obliged(Goal::kDone);
  double cost_begun = 0;
  double cost_left = 0;
  double time_left = 0;
  double longest = 0;
  for (const Member& member : members_) {
    const UnitStatus& unit = *member.status;
    if (!is_pending(unit)) continue;
    any_pending = true;
    (unit.is_needed ? progress.needed : progress.background).total += unit.is_counted ? 1 : 0;
    if (unit.is_elsewhere && unit.is_counted) ++progress.elsewhere_count;
    double begun = 0;
    if (unit.state == State::kCompiling) {
      begun =
          std::clamp(Seconds(now - unit.started).count() / slowness, 0.0, kFurthestRunning * unit.predicted_seconds);
      if (unit.is_counted) compiling.push_back(unit.label);
    }
    cost_begun += begun;
    cost_left += unit.predicted_seconds - begun;
    time_left += (unit.predicted_seconds - begun) / (unit.is_needed ? jobs_ : std::min(jobs_, background_jobs));
    longest = std::max(longest, unit.predicted_seconds - begun);
  }

  const bool done = !any_pending || is_cancelled;
  if (ended_ && !done && scope_ == Scope::kOpen) {
    fraction_ = 0;
    started_ = now;
  }
  if (!done) ended_.reset();
  if (done && !ended_) ended_ = now;
  if (done && scope_ == Scope::kOpen) earlier_cost_ = finished.cost;
  const double cost_done = finished.cost - earlier_cost_ + cost_begun;
  if (cost_done > 0) fraction_ = std::max(fraction_, cost_done / (cost_done + cost_left));
  if (!any_pending) fraction_ = 1;

  progress.fraction = fraction_;
  progress.elapsed_seconds = Seconds(ended_.value_or(now) - started_).count();
  progress.eta_seconds = done ? 0 : slowness * std::max(time_left, longest);
  progress.done = done ? 1 : 0;
  progress.paused = is_paused ? 1 : 0;
  progress.cancelled = is_cancelled ? 1 : 0;
  progress.compiling_count = static_cast<uint32_t>(compiling.size());
  progress.compiled_after_ready = finished.compiled_late;
  std::vector<std::string> held_by = reasons_not_ready();
  progress.ready = held_by.empty() ? 1 : 0;
  return {{.progress = progress, .held_by = std::move(held_by), .is_searching = is_obliged(Goal::kReady)},
          std::move(compiling)};
}

}  // namespace kpk
