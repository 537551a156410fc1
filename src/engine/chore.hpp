#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/log.hpp"

namespace kpk {

struct Task;

/// A recurring piece of background work, such as uploading what has been compiled. It runs on one thread at a time, and
/// however often it is triggered meanwhile, it runs once more. It takes nothing from the compiles' budget, so no load
/// waits for it. Thread-safe.
class Chore {
 public:
  struct Options {
    std::chrono::milliseconds delay{};  ///< From the first trigger to the run, so that a burst is one run.
    bool must_finish = false;           ///< If it is due at exit or at finish(), it runs then, without its delay.
    bool takes_cpu = false;             ///< It runs on the executor of the compiles, and not on that for I/O.
  };

  /// An exception from `run` is only logged for debugging.
  Chore(Options options, Log log, std::function<void()> run)
      : options_(options), log_(std::move(log)), run_(std::move(run)) {}
  ~Chore() { finish(); }
  Chore(const Chore&) = delete;
  Chore& operator=(const Chore&) = delete;

  void trigger() noexcept;
  /// Waits until it is not running. Later triggers are ignored.
  void finish();

 private:
  // These three are called with the scheduler's mutex held, which also guards the members that change.
  void submit(bool is_delayed) noexcept;
  void withdraw();
  void after_run();

  const Options options_;
  const Log log_;
  const std::function<void()> run_;

  std::shared_ptr<Task> task_;  ///< Null unless it is queued or running.
  bool is_due_again_ = false;
  bool is_finishing_ = false;
};

}  // namespace kpk
