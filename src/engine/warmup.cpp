// All the wants of a warm-up change under one lock. So the executors see the whole of it before they start any, and
// the look-ups in the cache go first.
#include "engine/warmup.hpp"

#include "engine/core.hpp"

namespace kpk {

Warmup::Warmup(Engine& engine, const std::vector<Order>& orders, const Listener& listener)
    : core_(*engine.core_),
      tracker_(std::make_shared<Tracker>(Tracker::Scope::kFixed, engine.budget().jobs, Clock::now())) {
  for (const Order& order : orders) {
    Lock lock(schedule_mutex);
    items_.push_back({core_.unit_for(order.recipe), {order.priority, Intent::kSomeday}});
    lock.unlock();
    // Reading the cache first would keep the caller for as long as a warm start takes.
    if (items_.size() == 1 || core_.needs_preparing(*order.recipe)) core_.prepare(*items_.back().unit);
  }
  Lock lock(schedule_mutex);
  for (const Item& item : items_) {
    // Without a disk cache, the unit has the only copy of its code.
    item.unit->keep();
    item.unit->add_want(item.want);
    tracker_->add(item.unit->status());
  }
  lock.unlock();
  if (listener) {
    const auto tell = [listener](const Status& status) { listener(status.progress); };
    reporter_ = std::make_unique<Reporter>(tracker_, tell, Reporter::Ending::kWhenDone);
  }
  core_.start_reporting();
}

Warmup::~Warmup() = default;

Progress Warmup::progress() { return measure(*tracker_).progress; }

bool Warmup::wait(Goal goal, Deadline deadline) {
  core_.start_reporting();  // A forked child takes up the work here, and has no reporter yet.
  const Lock lock(schedule_mutex);
  const auto has_reached = [&]() KPK_REQUIRES(schedule_mutex) {
    return tracker_->has_reached(goal) && (goal != Goal::kDone || !reporter_ || !reporter_->has_more_to_say());
  };
  const bool is_in_time = Scheduler::of_process().wait(has_reached, deadline);
  if (is_in_time && tracker_->is_cancelled) fail(ErrorKind::kCancelled, "the warm-up was cancelled");
  if (!is_in_time && (!deadline || Clock::now() < *deadline)) fail(ErrorKind::kCancelled, "the process is exiting");
  return is_in_time;
}

std::vector<Error> Warmup::errors(Goal goal) const {
  const Lock lock(schedule_mutex);
  return tracker_->errors(goal);
}

void Warmup::throw_errors(Goal goal) const {
  const std::vector<Error> all = errors(goal);
  if (all.empty()) return;
  fail(all[0].kind(), all[0].what(),
       all.size() > 1 ? cat('\n', count_of(all.size() - 1, "other unit"), " failed too.") : "");
}

std::vector<Entry> Warmup::entries() const {
  std::vector<Entry> entries;
  const Lock lock(schedule_mutex);
  for (const Item& item : items_) {
    if (item.unit->entry()) entries.push_back(item.unit->entry());
  }
  return entries;
}

void Warmup::pause() {
  const Lock lock(schedule_mutex);
  if (tracker_->is_paused || tracker_->is_cancelled) return;
  tracker_->is_paused = true;
  for (const Item& item : items_) item.unit->remove_want(item.want, false);
  Scheduler::of_process().announce_change();
}

void Warmup::resume() {
  const Lock lock(schedule_mutex);
  if (!tracker_->is_paused) return;
  tracker_->is_paused = false;
  for (const Item& item : items_) {
    item.unit->note_request();
    item.unit->add_want(item.want);
  }
  Scheduler::of_process().announce_change();
}

void Warmup::cancel() {
  const Lock lock(schedule_mutex);
  if (tracker_->has_reached(Goal::kDone)) return;
  for (size_t i = 0; !tracker_->is_paused && i < items_.size(); ++i) items_[i].unit->remove_want(items_[i].want, true);
  tracker_->is_paused = false;
  tracker_->is_cancelled = true;
  Scheduler::of_process().announce_change();
}

}  // namespace kpk
