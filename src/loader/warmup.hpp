#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compile/job.hpp"
#include "compile/reporter.hpp"

namespace kpk {

/// Jobs that were asked for together, and their progress. Thread-safe. Destroying it leaves them running.
class Warmup {
 public:
  struct Item {
    std::shared_ptr<Job> job;
    Priority priority;
  };

  /// Starts the items in their order. `listener` may be empty.
  Warmup(std::vector<Item> items, unsigned jobs, Reporter::Listener listener);

  Progress progress() { return tracker_->progress(); }

  /// Says whether the goal was reached in time, with or without failures. Waiting for all to be done
  /// includes the listener's last call. Throws if the work was cancelled first.
  bool wait(Tracker::Goal goal, Pool::Deadline deadline = {});

  std::vector<Error> errors(Tracker::Goal goal);
  /// Throws the first of errors(), with a count of the others.
  void throw_errors(Tracker::Goal goal);

  void pause();
  void resume();
  void cancel();

 private:
  void start(Pool::Lock& lock);
  void stop(Pool::Lock& lock, Job::Unwanted running);

  const std::vector<Item> items_;
  const std::shared_ptr<Tracker> tracker_;
  std::optional<Reporter> reporter_;
};

}  // namespace kpk
