#pragma once

#include "engine/engine.hpp"

namespace kpk {

struct Guess {
  SharedRecipe recipe;
  double chance;

  /// The seconds that it is expected to save.
  double worth() const { return chance * recipe->predicted_seconds(); }
};

/// The guesses that are wanted, in the order in which they are to start. Not thread-safe.
class GuessQueue {
 public:
  /// Asked for each guess that is to be queued. It is told whether that is new to the queue.
  using MayQueue = std::function<bool(bool is_new)>;

  explicit GuessQueue(Engine& engine) : engine_(engine) {}

  /// Afterwards it wants `chosen`, and those of the earlier guesses that are compiling.
  void replace(const std::vector<Guess>& chosen, const MayQueue& may_queue);
  /// If long guesses hold all `cpus`, kills the least worthy for those that wait at the head of the queue.
  void make_room(size_t cpus);

 private:
  struct Queued {
    Guess guess;
    Ticket ticket;
  };

  Engine& engine_;
  std::vector<Queued> queued_;
};

}  // namespace kpk
