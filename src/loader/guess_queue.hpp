#pragma once

#include "loader/job.hpp"

namespace kpk {

struct Guess {
  std::shared_ptr<Job> job;
  double chance;

  /// The seconds that it is expected to save.
  double worth() const { return chance * job->predicted_seconds(); }
};

/// The guesses that are wanted, in the order in which they are to start. Not thread-safe.
class GuessQueue {
 public:
  /// Called under schedule_mutex for each guess that is to be queued. It is told whether that is new to the queue.
  using MayQueue = std::function<bool(bool is_new)>;

  /// Afterwards it wants `chosen`, and those of the earlier guesses that are compiling.
  void replace(std::vector<Guess> chosen, const MayQueue& may_queue) KPK_EXCLUDES(schedule_mutex);
  /// If long guesses hold all `cpus`, kills the least worthy for those that wait at the head of the queue.
  void make_room(size_t cpus) KPK_EXCLUDES(schedule_mutex);

 private:
  std::vector<Guess> guesses_;
};

}  // namespace kpk
