// Lets a fork pass a thread that is only waiting.
//
// A fork waits for kpack's own threads, because one of them may hold a lock of a compiler's or of OpenSSL's that the
// child would then never get. But such a thread spends most of its time waiting for a worker process or a server. Code
// that is about to wait says so by allow_fork(), and need not know who runs it: whoever does has set a gate.
#pragma once

#include <functional>

#include "base/scoped_value.hpp"
#include "os/mutex.hpp"

namespace kpk {

/// Calls `block`, which only waits. The process may fork meanwhile.
using ForkGate = std::function<void(const std::function<void()>& block)>;

/// Gives the calling thread a gate for a scope, or with null takes its gate away.
class ScopedForkGate {
 public:
  explicit ScopedForkGate(const ForkGate* gate) : set_(current_, gate) {}

  static const ForkGate* current() { return current_; }

 private:
  static inline thread_local const ForkGate* current_ = nullptr;
  ScopedValue<const ForkGate*> set_;
};

/// Calls `block`, which must take no lock. A fork may pass meanwhile, unless the thread holds a Mutex. The child lacks
/// this thread, and starts its task again from the beginning.
inline void allow_fork(const std::function<void()>& block) {
  const ForkGate* const gate = ScopedForkGate::current();
  if (gate == nullptr || holds_any_mutex()) {
    block();
    return;
  }
  const ScopedForkGate already_open(nullptr);
  (*gate)(block);
}

}  // namespace kpk
