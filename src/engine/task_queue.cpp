#include "engine/task_queue.hpp"

#include <tuple>

namespace kpk {

bool TaskQueue::Earlier::operator()(const std::shared_ptr<Task>& a, const std::shared_ptr<Task>& b) const {
  return std::tuple(a->priority, !a->quick, a->rank, a->order, a.get()) <
         std::tuple(b->priority, !b->quick, b->rank, b->order, b.get());
}

void TaskQueue::add(std::shared_ptr<Task> task, Clock::time_point now) {
  if (task->not_before > now) {
    postponed_.emplace(task->not_before, task);
    return;
  }
  const Task& added = **due_.insert(std::move(task)).first;
  costs_[static_cast<size_t>(added.priority)] += added.cost;
}

void TaskQueue::remove(const std::shared_ptr<Task>& task) {
  postponed_.erase({task->not_before, task});
  if (due_.erase(task) > 0) costs_[static_cast<size_t>(task->priority)] -= task->cost;
}

bool TaskQueue::empty() const { return due_.empty() && postponed_.empty(); }

Clock::time_point TaskQueue::release_due(Clock::time_point now) {
  while (!postponed_.empty() && postponed_.begin()->first <= now)
    add(postponed_.extract(postponed_.begin()).value().second, now);
  return postponed_.empty() ? Clock::time_point::max() : postponed_.begin()->first;
}

void TaskQueue::release_for_exit() {
  for (const auto& [time, task] : std::set(postponed_)) {
    if (!task->outlasts_exit) continue;
    remove(task);
    add(task, Clock::time_point::max());
  }
}

std::shared_ptr<Task> TaskQueue::first() const { return due_.empty() ? nullptr : *due_.begin(); }

}  // namespace kpk
