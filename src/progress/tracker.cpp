#include "progress/tracker.hpp"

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

void Tracker::add(std::shared_ptr<const UnitStatus> status) {
  const bool is_finished = status->finished();
  members_.push_back({std::move(status), is_finished});
  if (scope_ == Scope::kOpen && members_.size() > forget_at_) forget_departed();
}

/// Keeps the list short in a loader that opens and closes many packages.
void Tracker::forget_departed() {
  std::erase_if(members_, [&](const Member& member) KPK_REQUIRES(schedule_mutex) {
    if (member.status.use_count() > 1) return false;
    if (member.status->finished()) departed_.add(member);
    return true;
  });
  forget_at_ = 2 * members_.size();
}

bool Tracker::is_pending(const UnitStatus& unit) const {
  return !unit.finished() && (scope_ == Scope::kFixed || unit.state != State::kIdle);
}

void Tracker::Finished::add(const Member& member) {
  const UnitStatus& unit = *member.status;
  const bool compiled = unit.state == State::kCompiled && !member.came_finished;
  if (compiled) {
    predicted_seconds += unit.predicted_seconds;
    measured_seconds += unit.seconds;
  }
  cost += unit.predicted_seconds;
  if (!unit.counted) return;
  if (compiled && unit.late) ++compiled_late;
  kpk_counts& counts = unit.needed ? needed : background;
  ++counts.total;
  ++counts.done;
  if (unit.state == State::kFailed) {
    ++counts.failed;
  } else if (!compiled) {
    ++counts.cached;
  }
}

bool Tracker::reached(Goal goal) {
  // Units finish roughly in order, so the search goes backwards from the one that was pending the last time.
  const size_t count = members_.size();
  for (size_t step = 0; step < count && !cancelled; ++step) {
    const size_t index = (last_pending_ + count - step) % count;
    const UnitStatus& unit = *members_[index].status;
    if (!is_pending(unit) || (goal == Goal::kReady && !unit.needed)) continue;
    last_pending_ = index;
    return false;
  }
  return true;
}

std::vector<Error> Tracker::errors(Goal goal) {
  const Lock lock(schedule_mutex);
  std::vector<Error> errors;
  for (const Member& member : members_) {
    const UnitStatus& unit = *member.status;
    if (unit.error && !unit.superseded && (goal == Goal::kDone || unit.needed)) errors.push_back(*unit.error);
  }
  return errors;
}

Progress Tracker::measure(Clock::time_point now, std::vector<std::string>& compiling) {
  if (scope_ == Scope::kOpen) forget_departed();
  Finished finished = departed_;
  for (const Member& member : members_) {
    if (member.status->finished()) finished.add(member);
  }
  const double slowness = (finished.measured_seconds + kPriorSeconds) / (finished.predicted_seconds + kPriorSeconds);

  Progress progress{.size = sizeof progress, .needed = finished.needed, .background = finished.background, .ready = 1};
  const unsigned background_jobs = std::min(jobs_, executor_.background_jobs());
  bool any_pending = false;
  double cost_begun = 0;
  double cost_left = 0;
  double time_left = 0;
  double longest = 0;
  for (const Member& member : members_) {
    const UnitStatus& unit = *member.status;
    if (unit.needed && (is_pending(unit) || (unit.error && unit.counted && !unit.superseded))) progress.ready = 0;
    if (!is_pending(unit)) continue;
    any_pending = true;
    (unit.needed ? progress.needed : progress.background).total += unit.counted ? 1 : 0;
    if (unit.elsewhere && unit.counted) ++progress.elsewhere_count;
    double begun = 0;
    if (unit.state == State::kCompiling) {
      begun =
          std::clamp(Seconds(now - unit.started).count() / slowness, 0.0, kFurthestRunning * unit.predicted_seconds);
      if (unit.counted) compiling.push_back(unit.label);
    }
    cost_begun += begun;
    cost_left += unit.predicted_seconds - begun;
    time_left += (unit.predicted_seconds - begun) / (unit.needed ? jobs_ : background_jobs);
    longest = std::max(longest, unit.predicted_seconds - begun);
  }

  const bool done = !any_pending || cancelled;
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
  progress.paused = paused ? 1 : 0;
  progress.cancelled = cancelled ? 1 : 0;
  progress.compiling_count = static_cast<uint32_t>(compiling.size());
  progress.compiled_after_ready = finished.compiled_late;
  return progress;
}

Progress Tracker::progress(Clock::time_point now) {
  std::vector<std::string> compiling;
  Lock lock(schedule_mutex);
  Progress progress = measure(now, compiling);
  lock.unlock();
  write_names(compiling, progress.compiling);
  return progress;
}

}  // namespace kpk
