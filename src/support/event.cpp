#include "support/event.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace kpk {

void Event::notify_all() {
  if (!std::exchange(has_waiters_, false)) return;
  ++generation_;
  syscall(SYS_futex, &generation_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void Event::wait_once(std::unique_lock<std::mutex>& lock, std::optional<Clock::time_point> deadline) {
  constexpr int64_t kPerSecond = 1'000'000'000;
  const int64_t left = deadline ? std::max<int64_t>(std::chrono::nanoseconds(*deadline - Clock::now()).count(), 0) : 0;
  const timespec timeout{left / kPerSecond, left % kPerSecond};
  const uint32_t seen = generation_;
  has_waiters_ = true;
  lock.unlock();
  syscall(SYS_futex, &generation_, FUTEX_WAIT_PRIVATE, seen, deadline ? &timeout : nullptr, nullptr, 0);
  lock.lock();
}

}  // namespace kpk
