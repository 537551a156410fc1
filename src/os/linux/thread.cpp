#include "os/thread.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <clocale>
#include <csignal>
#include <memory>
#include <system_error>

#include "base/error.hpp"
#include "os/linux/environment.hpp"
#include "os/linux/proc.hpp"

namespace kpk {
namespace {

// The compiler needs 256 KiB. The rest is headroom, and costs only address space.
constexpr size_t kStackSize = size_t{8} << 20;

thread_local unsigned signal_blocks = 0;
thread_local sigset_t signals_before_block;

void* run_body(void* argument) {
  signal_blocks = 1;  // It has started with its signals blocked, and keeps them so.
  const std::unique_ptr<std::function<void()>> body(static_cast<std::function<void()>*>(argument));
  (*body)();
  return nullptr;
}

/// A new thread inherits the settings of the one that made it, which the program may have pinned or demoted.
void take_process_settings() {
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(getpid(), sizeof mask, mask.data()) == 0) sched_setaffinity(0, sizeof mask, mask.data());
  // Neither a real-time policy nor the idle one suits a compile that somebody may wait for.
  const sched_param none{};
  if (sched_getscheduler(0) != SCHED_OTHER) sched_setscheduler(0, SCHED_OTHER, &none);
  set_niceness(thread_id(), process_niceness());
}

}  // namespace

size_t stack_left() {
  thread_local void* lowest = nullptr;
  thread_local size_t size = 0;
  if (pthread_attr_t attributes; lowest == nullptr && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
  }
  const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - reinterpret_cast<uintptr_t>(lowest);
  return left < size ? left : 0;
}

Seconds read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

struct Thread::System {
  pthread_t handle{};
  int process = getpid();
  bool is_detached = false;
};

Thread::Thread(const char* name, std::function<void()> body, size_t least_stack) : system_(std::make_unique<System>()) {
  auto named_body =
      std::make_unique<std::function<void()>>([name, body = std::move(body), environment = current_environment()] {
        pthread_setname_np(pthread_self(), name);
        take_process_settings();
        use_environment(&environment);
        body();
        use_environment(nullptr);
      });
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize + least_stack);
  // The new thread inherits the mask, so there is no moment at which it could take a signal.
  const ScopedBlockedSignals blocked;
  std::function<void()>* const argument = named_body.release();
  const int code = pthread_create(&system_->handle, &attributes, run_body, argument);
  pthread_attr_destroy(&attributes);
  if (code != 0) {
    named_body.reset(argument);
    fail(ErrorKind::kOutOfMemory, "cannot start a thread: ", std::generic_category().message(code));
  }
}

Thread::~Thread() {
  if (system_->is_detached) return;
  if (is_awaitable()) {
    pthread_join(system_->handle, nullptr);
  } else if (system_->process == getpid()) {
    pthread_detach(system_->handle);
  }
}

bool Thread::is_awaitable() const {
  return system_->process == getpid() && pthread_equal(system_->handle, pthread_self()) == 0;
}

Seconds Thread::cpu_time() const {
  clockid_t clock = 0;
  return pthread_getcpuclockid(system_->handle, &clock) == 0 ? read_clock(clock) : Seconds();
}

void Thread::detach_self() { system_->is_detached = pthread_detach(pthread_self()) == 0; }

Seconds process_cpu_time() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }  // glibc has a function for it only from 2.30 on.

std::string thread_name() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

int process_niceness() { return getpriority(PRIO_PROCESS, static_cast<id_t>(getpid())); }

bool set_niceness(int thread, int niceness) {
  return setpriority(PRIO_PROCESS, static_cast<id_t>(thread), niceness) == 0;
}

void sleep_on(std::atomic<uint32_t>& word, uint32_t seen, std::optional<std::chrono::nanoseconds> timeout) {
  constexpr int64_t kPerSecond = 1'000'000'000;
  const int64_t left = timeout ? timeout->count() : 0;
  const timespec limit{left / kPerSecond, left % kPerSecond};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, seen, timeout ? &limit : nullptr, nullptr, 0);
}

void wake_all(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void on_fork(void (*prepare)(), void (*in_parent)(), void (*in_child)()) {
  if (pthread_atfork(prepare, in_parent, in_child) != 0) throw std::bad_alloc();
}

void block_signals() {
  if (signal_blocks > 0) {
    ++signal_blocks;
    return;
  }
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  // Only now can no handler come between these two.
  signals_before_block = before;
  signal_blocks = 1;
}

void unblock_signals() {
  if (--signal_blocks == 0) pthread_sigmask(SIG_SETMASK, &signals_before_block, nullptr);
}

ScopedLocale::ScopedLocale(Kind kind) {
  if (kind == Kind::kUtf8) {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    saved_ = uselocale(utf8);
    return;
  }
  // glibc gives out one object for this locale, which needs no freeing.
  const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  if (plain == nullptr) throw std::bad_alloc();
  saved_ = uselocale(plain);
}

ScopedLocale::~ScopedLocale() { uselocale(static_cast<locale_t>(saved_)); }

}  // namespace kpk
