#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>

#include "support/quantity.hpp"

namespace kpk {

/// A condition variable whose notify_all() never waits for a waiter. The C library's may, and so hangs a program whose
/// signal handler calls exit() on a thread that is waiting. It also needs no repair in a forked child.
class Event {
 public:
  /// Call it with the waiters' mutex held.
  void notify_all();

  /// Waits for `condition`, or until the deadline.
  template <class Condition>
  void wait(std::unique_lock<std::mutex>& lock, const Condition& condition,
            std::optional<Clock::time_point> deadline = {}) {
    while (!condition() && (!deadline || Clock::now() < *deadline)) wait_once(lock, deadline);
  }

 private:
  void wait_once(std::unique_lock<std::mutex>& lock, std::optional<Clock::time_point> deadline);

  std::atomic<uint32_t> generation_ = 0;
  bool has_waiters_ = false;
};

}  // namespace kpk
