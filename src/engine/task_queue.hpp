#pragma once

#include <array>
#include <memory>
#include <set>

#include "engine/task.hpp"

namespace kpk {

/// Tasks that have not started, in the order in which they may. Not thread-safe.
class TaskQueue {
 public:
  void add(std::shared_ptr<Task> task, Clock::time_point now);
  void remove(const std::shared_ptr<Task>& task);
  bool empty() const;

  /// Lets in the postponed tasks whose time has come. Returns the time of the next one.
  Clock::time_point release_due(Clock::time_point now);
  /// Lets in the postponed tasks that outlast exit, whatever their time.
  void release_for_exit();
  /// Null if all are postponed.
  std::shared_ptr<Task> first() const;
  /// Of the tasks of that priority that are not postponed.
  double cost(Priority priority) const { return costs_[static_cast<size_t>(priority)]; }

 private:
  struct Earlier {
    bool operator()(const std::shared_ptr<Task>& a, const std::shared_ptr<Task>& b) const;
  };

  std::set<std::shared_ptr<Task>, Earlier> due_;
  std::set<std::pair<Clock::time_point, std::shared_ptr<Task>>> postponed_;
  std::array<double, kPriorityCount> costs_{};
};

}  // namespace kpk
