#include "loader/warmup.hpp"

namespace kpk {

Warmup::Warmup(std::vector<Item> items, unsigned jobs, Reporter::Listener listener)
    : items_(std::move(items)), tracker_(std::make_shared<Tracker>(Tracker::Scope::kFixed, jobs)) {
  Pool::Lock lock = Pool::get().lock();
  start(lock);
  for (const Item& item : items_) tracker_->add(lock, item.job->status());
  lock.unlock();
  if (listener) reporter_.emplace(tracker_, std::move(listener), Reporter::Ending::kWhenDone);
}

void Warmup::start(Pool::Lock& lock) {
  for (const Item& item : items_) item.job->want(lock, item.priority);
}

void Warmup::stop(Pool::Lock& lock, Job::Unwanted running) {
  for (const Item& item : items_) item.job->unwant(lock, item.priority, running);
}

bool Warmup::wait(Tracker::Goal goal, Pool::Deadline deadline) {
  Pool& pool = Pool::get();
  Pool::Lock lock = pool.lock();
  pool.resume_after_fork(lock);
  const auto reached = [&] {
    return tracker_->reached(lock, goal) &&
           (goal != Tracker::Goal::kDone || !reporter_ || !reporter_->has_more_to_say(lock));
  };
  const bool in_time = pool.wait(lock, reached, deadline);
  if (in_time && tracker_->cancelled) fail(ErrorKind::kCancelled, "the warm-up was cancelled");
  if (!in_time && pool.exiting(lock)) fail(ErrorKind::kCancelled, "the process is exiting");
  return in_time;
}

std::vector<Error> Warmup::errors(Tracker::Goal goal) {
  Pool::Lock lock = Pool::get().lock();
  return tracker_->errors(lock, goal);
}

void Warmup::throw_errors(Tracker::Goal goal) {
  const std::vector<Error> all = errors(goal);
  if (all.empty()) return;
  fail(all[0].kind(), all[0].what(),
       all.size() > 1 ? cat('\n', count_of(all.size() - 1, "other unit"), " failed too.") : "");
}

void Warmup::pause() {
  Pool::Lock lock = Pool::get().lock();
  if (tracker_->paused || tracker_->cancelled) return;
  tracker_->paused = true;
  stop(lock, Job::Unwanted::kFinish);
}

void Warmup::resume() {
  Pool::Lock lock = Pool::get().lock();
  if (!tracker_->paused) return;
  tracker_->paused = false;
  start(lock);
}

void Warmup::cancel() {
  Pool::Lock lock = Pool::get().lock();
  if (tracker_->reached(lock, Tracker::Goal::kDone)) return;
  if (!tracker_->paused) stop(lock, Job::Unwanted::kStop);
  tracker_->paused = false;
  tracker_->cancelled = true;
  Pool::get().announce_change(lock);
}

}  // namespace kpk
