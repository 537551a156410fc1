#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "loader/job.hpp"

namespace kpk {

/// Jobs that were asked for together, and their progress. Thread-safe. Destroying it leaves them running.
class Warmup {
 public:
  struct Item {
    std::shared_ptr<Job> job;
    Priority priority;
  };

  /// Starts the items in their order. `listener` may be empty.
  Warmup(Engine& engine, std::vector<Item> items, Reporter::Listener listener);

  Progress progress() { return tracker_->progress(); }

  /// Says whether the goal was reached in time, with or without failures. Waiting for all to be done
  /// includes the listener's last call. Throws if the work was cancelled first.
  bool wait(Tracker::Goal goal, Deadline deadline = {});

  std::vector<Error> errors(Tracker::Goal goal) { return tracker_->errors(goal); }
  /// Throws the first of errors(), with a count of the others.
  void throw_errors(Tracker::Goal goal);

  void pause();
  void resume();
  void cancel();

 private:
  void start() KPK_REQUIRES(schedule_mutex);
  void stop(Job::Unwanted running) KPK_REQUIRES(schedule_mutex);

  Scheduler& scheduler_;
  const std::vector<Item> items_;
  const std::shared_ptr<Tracker> tracker_;
  std::optional<Reporter> reporter_;
};

}  // namespace kpk
