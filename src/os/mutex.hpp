// A mutex whose use Clang checks with -Wthread-safety. docs/dev/architecture.md gives the order in which locks are
// taken.
#pragma once

#include <mutex>

#include "os/signals.hpp"

#ifdef __clang__
#define KPK_THREAD_SAFETY(attribute) __attribute__((attribute))
#else
#define KPK_THREAD_SAFETY(attribute)
#endif

/// On a member: it is read and written only with the mutex held.
#define KPK_GUARDED_BY(mutex) KPK_THREAD_SAFETY(guarded_by(mutex))
/// On a function: the caller holds the mutex.
#define KPK_REQUIRES(mutex) KPK_THREAD_SAFETY(requires_capability(mutex))
/// On a function: it takes the mutex itself, so the caller must not hold it.
#define KPK_EXCLUDES(mutex) KPK_THREAD_SAFETY(locks_excluded(mutex))

namespace kpk {

class KPK_THREAD_SAFETY(capability("mutex")) Mutex {
 public:
  /// A signal handler may call exit(), and what runs then must not find a mutex held by its own thread. A mutex that
  /// exit cannot do without is therefore held with the thread's signals blocked, which costs two system calls.
  enum class Signals { kAllowed, kBlocked };

  Mutex() = default;
  /// A template, so that it is constexpr wherever std::mutex allows that. MinGW's does not.
  template <class = void>
  constexpr explicit Mutex(Signals signals) : signals_(signals) {}

  void lock() KPK_THREAD_SAFETY(acquire_capability()) {
    enter();
    mutex_.lock();
  }
  bool try_lock() KPK_THREAD_SAFETY(try_acquire_capability(true)) {
    enter();
    const bool is_locked = mutex_.try_lock();
    if (!is_locked) leave(signals_);
    return is_locked;
  }
  void unlock() KPK_THREAD_SAFETY(release_capability()) {
    const Signals signals = signals_;  // Once it is free, another thread may destroy it.
    mutex_.unlock();
    leave(signals);
  }
  /// Tells the analysis, where a header cannot name the mutex. It checks nothing.
  void assert_held() const KPK_THREAD_SAFETY(assert_capability()) {}

 private:
  friend bool holds_any_mutex();

  void enter() const {
    if (signals_ == Signals::kBlocked) block_signals();
    ++held_by_thread_;
  }
  static void leave(Signals signals) {
    --held_by_thread_;
    if (signals == Signals::kBlocked) unblock_signals();
  }

  static inline thread_local unsigned held_by_thread_ = 0;
  std::mutex mutex_;
  Signals signals_ = Signals::kAllowed;
};

/// Whether the calling thread holds a Mutex, or is waiting for one.
inline bool holds_any_mutex() { return Mutex::held_by_thread_ > 0; }

/// Holds a mutex for a scope. It may let go of it for a part of that.
class KPK_THREAD_SAFETY(scoped_lockable) Lock {
 public:
  explicit Lock(Mutex& mutex) KPK_THREAD_SAFETY(acquire_capability(mutex)) : lock_(mutex) {}
  /// Takes over a mutex that the thread holds already.
  Lock(Mutex& mutex, std::adopt_lock_t adopt) KPK_REQUIRES(mutex) : lock_(mutex, adopt) {}
  ~Lock() KPK_THREAD_SAFETY(release_capability()) {}  // NOLINT(modernize-use-equals-default): it has an attribute.
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

  void lock() KPK_THREAD_SAFETY(acquire_capability()) { lock_.lock(); }
  void unlock() KPK_THREAD_SAFETY(release_capability()) { lock_.unlock(); }

 private:
  std::unique_lock<Mutex> lock_;
};

}  // namespace kpk
