#include "loader/warmup.hpp"

namespace kpk {

Warmup::Warmup(Engine& engine, std::vector<Item> items, Reporter::Listener listener)
    : scheduler_(engine.scheduler()),
      items_(std::move(items)),
      tracker_(std::make_shared<Tracker>(Tracker::Scope::kFixed, scheduler_.compute(), engine.settings().budget.jobs)) {
  for (const Item& item : items_) {
    if (&item == items_.data() || !item.job->is_prepared()) item.job->prepare();
  }
  Lock lock(schedule_mutex);
  start();
  for (const Item& item : items_) tracker_->add(item.job->status());
  lock.unlock();
  if (listener) reporter_.emplace(scheduler_, tracker_, std::move(listener), Reporter::Ending::kWhenDone);
  engine.publisher().start();
}

void Warmup::start() {
  for (const Item& item : items_) item.job->want(item.priority);
}

void Warmup::stop(Job::Unwanted running) {
  for (const Item& item : items_) item.job->unwant(item.priority, running);
}

bool Warmup::wait(Tracker::Goal goal, Deadline deadline) {
  const Lock lock(schedule_mutex);
  const auto reached = [&]() KPK_REQUIRES(schedule_mutex) {
    return tracker_->reached(goal) && (goal != Tracker::Goal::kDone || !reporter_ || !reporter_->has_more_to_say());
  };
  const bool in_time = scheduler_.wait(reached, deadline);
  if (in_time && tracker_->cancelled) fail(ErrorKind::kCancelled, "the warm-up was cancelled");
  if (!in_time && (!deadline || Clock::now() < *deadline)) fail(ErrorKind::kCancelled, "the process is exiting");
  return in_time;
}

void Warmup::throw_errors(Tracker::Goal goal) {
  const std::vector<Error> all = errors(goal);
  if (all.empty()) return;
  fail(all[0].kind(), all[0].what(),
       all.size() > 1 ? cat('\n', count_of(all.size() - 1, "other unit"), " failed too.") : "");
}

void Warmup::pause() {
  const Lock lock(schedule_mutex);
  if (tracker_->paused || tracker_->cancelled) return;
  tracker_->paused = true;
  stop(Job::Unwanted::kFinish);
}

void Warmup::resume() {
  const Lock lock(schedule_mutex);
  if (!tracker_->paused) return;
  tracker_->paused = false;
  start();
}

void Warmup::cancel() {
  const Lock lock(schedule_mutex);
  if (tracker_->reached(Tracker::Goal::kDone)) return;
  if (!tracker_->paused) stop(Job::Unwanted::kStop);
  tracker_->paused = false;
  tracker_->cancelled = true;
  scheduler_.announce_change();
}

}  // namespace kpk
