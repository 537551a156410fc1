#pragma once

#include <memory>
#include <vector>

#include "engine/engine.hpp"

namespace kpk {

class Reporter;

/// A recipe, and the priority at which to request it.
struct Order {
  SharedRecipe recipe;
  Priority priority;
  uint32_t rank = 0;  ///< Of the profile's line that has named it.
};

/// Units that are requested together, and their progress. It is like a ticket for each that has been detached, so
/// destroying it leaves them running. Thread-safe. The recipes' owners must outlive it.
class Warmup {
 public:
  using Listener = std::function<void(const Progress&)>;

  /// Starts the orders one after the other. For the application's threads only. `listener` may be empty.
  Warmup(Engine& engine, const std::vector<Order>& orders, const Listener& listener = {});
  ~Warmup();
  Warmup(const Warmup&) = delete;
  Warmup& operator=(const Warmup&) = delete;

  Progress progress();

  /// Says whether the goal was reached in time, with or without failures. Waiting for all to be done
  /// includes the listener's last call. Throws if the work was cancelled first.
  bool wait(Goal goal, Deadline deadline = {});

  std::vector<Error> errors(Goal goal) const;
  /// Throws the first of errors(), with a count of the others.
  void throw_errors(Goal goal) const;
  /// Of the units that have succeeded so far.
  std::vector<Entry> entries() const;

  void pause();
  void resume();
  void cancel();

 private:
  struct Item {
    std::shared_ptr<Unit> unit;
    Want want;
  };

  std::vector<Item> items_;
  Core& core_;
  const std::shared_ptr<Tracker> tracker_;
  std::unique_ptr<Reporter> reporter_;
};

}  // namespace kpk
