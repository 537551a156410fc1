#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "base/quantity.hpp"
#include "os/mutex.hpp"

namespace kpk {

/// A condition variable that survives a signal handler which calls exit() on a waiting thread. Its notify_all() never
/// waits for a waiter, as the C library's may, and a waiter takes signals only while it does not hold the mutex. It
/// also needs no repair in a forked child.
class Event {
 public:
  /// Call it with the waiters' mutex held.
  void notify_all();

  /// Waits for `condition`, or until the deadline, and says whether the condition holds.
  bool wait(Mutex& mutex, const std::function<bool()>& condition, Deadline deadline = {}) KPK_REQUIRES(mutex);

 private:
  std::atomic<uint32_t> generation_ = 0;
  bool has_waiters_ = false;
};

}  // namespace kpk
