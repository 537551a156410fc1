#pragma once

// How processes that share a cache keep out of each other's way. All of it only saves work: where locks do not
// function, everybody is granted everything.

#include "cache/entry.hpp"
#include "support/lock_file.hpp"

namespace kpk {

/// A holder gives a sign of life this often, and one that has given none for kSilenceLimit is passed over.
constexpr std::chrono::milliseconds kSignInterval{250};
constexpr std::chrono::seconds kSilenceLimit{3};

/// Watches somebody else's signs of life by this process's own clock.
class Watch {
 public:
  /// Says whether `sign` has been the same for too long.
  bool has_gone_silent(int64_t sign);

 private:
  std::optional<int64_t> sign_;
  Clock::time_point since_;
};

/// The right to compile one cache entry, shared between processes. Released on destruction or when the process dies.
class Lease {
 public:
  /// An urgent one is not kept waiting by one that is not, whose worker may barely run.
  enum class Urgency { kUrgent, kBackground };

  enum class State {
    kHeld,
    kTaken,     ///< By a live process.
    kSilent,    ///< By one that has stopped, so the caller goes on without.
    kUnneeded,  ///< There is no cache to share, or its locks do not work.
  };

  /// Never blocks. An empty `folder` means that there is no cache.
  Lease(const std::string& folder, Access access, CacheKey key, Urgency urgency, Watch& watch);
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  State state() const { return state_; }
  void give_sign() const;

 private:
  std::string path_;
  std::unique_ptr<LockFile> file_;
  State state_ = State::kUnneeded;
};

/// Clears away the lock files that killed processes and former hosts have left in `folder`.
void remove_abandoned_locks(const std::string& folder);

}  // namespace kpk
