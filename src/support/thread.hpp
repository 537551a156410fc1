#pragma once

#include <pthread.h>

#include <cfenv>
#include <clocale>
#include <csignal>
#include <cstddef>
#include <functional>

#include "support/quantity.hpp"

namespace kpk {

/// A thread that is fit to live in somebody else's process: it takes none of the host's signals, reads a snapshot of
/// the environment, has the main thread's CPUs and priority, and has a stack that does not depend on the host's limits.
/// Destruction joins it, except on the thread itself and in a forked child, where it does not exist.
class Thread {
 public:
  /// `name` has at most 15 characters. Throws if the system refuses another thread.
  Thread(const char* name, std::function<void()> body, size_t least_stack = 0);
  ~Thread();
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  /// Whether the caller could wait for it: it exists in this process and is another thread.
  bool is_awaitable() const;

  /// For a thread that has not ended.
  Seconds cpu_time() const;

  /// For the thread itself, when nobody may be left to join it. It must not race with any other member.
  void detach_self();

 private:
  pthread_t handle_{};
  int process_;
  bool detached_ = false;
};

/// How many bytes the calling thread's stack may still grow by. 0 on a stack that the C library does not know.
size_t stack_left();

Seconds read_clock(clockid_t clock);
Seconds process_cpu_time();

/// The kernel's ID of the calling thread, for set_niceness().
int thread_id();

constexpr int kLowestPriority = 19;

/// Of the process's main thread.
int process_niceness();

/// Says whether it worked. Raising a priority again takes a privilege that most processes lack.
bool set_niceness(int thread, int niceness);

/// Calls `body(i)` for each i below `count`, on up to `threads` threads. After a failure it starts no more,
/// and throws the one with the lowest i.
void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& body);

/// Has `prepare` called before each fork, and one of the others after it.
void on_fork(void (*prepare)(), void (*in_parent)(), void (*in_child)());

/// Holds back the calling thread's signals, apart from those that a faulting instruction raises.
class ScopedBlockedSignals {
 public:
  ScopedBlockedSignals();
  ~ScopedBlockedSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  ScopedBlockedSignals(const ScopedBlockedSignals&) = delete;
  ScopedBlockedSignals& operator=(const ScopedBlockedSignals&) = delete;

 private:
  sigset_t saved_{};
};

/// Gives the calling thread the "C" locale and the default floating-point environment.
class ScopedPlainNumbers {
 public:
  ScopedPlainNumbers();
  ~ScopedPlainNumbers();
  ScopedPlainNumbers(const ScopedPlainNumbers&) = delete;
  ScopedPlainNumbers& operator=(const ScopedPlainNumbers&) = delete;

 private:
  locale_t plain_locale_;
  locale_t saved_locale_ = nullptr;
  std::fenv_t saved_environment_{};
};

}  // namespace kpk
