#include "os/event.hpp"

#include <utility>

#include "os/thread.hpp"

namespace kpk {

void Event::notify_all() {
  if (!std::exchange(has_waiters_, false)) return;
  ++generation_;
  wake_all(generation_);
}

bool Event::wait(Mutex& mutex, const std::function<bool()>& condition, Deadline deadline) {
  std::optional<ScopedBlockedSignals> blocked;
  while (!condition()) {
    const auto left = deadline ? std::optional<std::chrono::nanoseconds>(*deadline - Clock::now()) : std::nullopt;
    if (left && left->count() <= 0) return false;
    const uint32_t seen = generation_;
    has_waiters_ = true;
    mutex.unlock();
    blocked.reset();
    sleep_on(generation_, seen, left);
    blocked.emplace();
    mutex.lock();
  }
  return true;
}

}  // namespace kpk
