#pragma once

#include <atomic>
#include <cfenv>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "base/quantity.hpp"
#include "os/signals.hpp"

namespace kpk {

/// A thread that is fit to live in somebody else's process: it takes none of the host's signals, reads a snapshot of
/// the environment, has the main thread's CPUs and priority, and has a stack that does not depend on the host's limits.
/// Destruction joins it, except on the thread itself and in a forked child, where it does not exist.
class Thread {
 public:
  /// `name` has at most 15 characters. Throws if the system refuses another thread, or if the caller holds Windows's
  /// loader lock, under which none could start.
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
  struct System;
  std::unique_ptr<System> system_;
};

/// How many bytes the calling thread's stack may still grow by. 0 on a stack that the C library does not know.
size_t stack_left();

Seconds process_cpu_time();

/// The kernel's ID of the calling thread, for set_niceness().
int thread_id();
std::string thread_name();

constexpr int kLowestPriority = 19;

/// Of the process's main thread.
int process_niceness();

/// Of a thread or a child process. Says whether it worked. Raising a priority again takes a privilege that most
/// processes lack.
bool set_niceness(int thread, int niceness);

/// Calls `body(i)` for each i below `count`, on up to `threads` threads. After a failure it starts no more,
/// and throws the one with the lowest i.
void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& body);

/// Sleeps while `word` is `seen`, until wake_all() or for at most `timeout`. It may return early.
void sleep_on(std::atomic<uint32_t>& word, uint32_t seen, std::optional<std::chrono::nanoseconds> timeout);
void wake_all(std::atomic<uint32_t>& word);

/// Has `prepare` called before each fork, and one of the others after it.
void on_fork(void (*prepare)(), void (*in_parent)(), void (*in_child)());

/// Gives the calling thread another locale, for the sake of libraries that go by it. On Windows it does nothing:
/// NVIDIA's have a C runtime of their own there.
class ScopedLocale {
 public:
  enum class Kind { kPlain, kUtf8 };
  explicit ScopedLocale(Kind kind);
  ~ScopedLocale();
  ScopedLocale(const ScopedLocale&) = delete;
  ScopedLocale& operator=(const ScopedLocale&) = delete;

 private:
  void* saved_ = nullptr;
};

/// Gives the calling thread the "C" locale and the default floating-point environment.
class ScopedPlainNumbers {
 public:
  ScopedPlainNumbers() {
    std::fegetenv(&saved_environment_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~ScopedPlainNumbers() { std::fesetenv(&saved_environment_); }
  ScopedPlainNumbers(const ScopedPlainNumbers&) = delete;
  ScopedPlainNumbers& operator=(const ScopedPlainNumbers&) = delete;

 private:
  ScopedLocale locale_{ScopedLocale::Kind::kPlain};
  std::fenv_t saved_environment_{};
};

}  // namespace kpk
