#include "support/event.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <utility>

#include "support/thread.hpp"

namespace kpk {

void Event::notify_all() {
  if (!std::exchange(has_waiters_, false)) return;
  ++generation_;
  syscall(SYS_futex, &generation_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

bool Event::wait(Mutex& mutex, const std::function<bool()>& condition, Deadline deadline) {
  constexpr int64_t kPerSecond = 1'000'000'000;
  std::optional<ScopedBlockedSignals> blocked;
  while (!condition()) {
    const int64_t left = deadline ? std::chrono::nanoseconds(*deadline - Clock::now()).count() : 1;
    if (left <= 0) return false;
    const timespec timeout{left / kPerSecond, left % kPerSecond};
    const uint32_t seen = generation_;
    has_waiters_ = true;
    mutex.unlock();
    blocked.reset();
    syscall(SYS_futex, &generation_, FUTEX_WAIT_PRIVATE, seen, deadline ? &timeout : nullptr, nullptr, 0);
    blocked.emplace();
    mutex.lock();
  }
  return true;
}

}  // namespace kpk
