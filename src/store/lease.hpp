#pragma once

// How processes that share a cache keep out of each other's way. All of it only saves work: where locks do not
// function, everybody is granted everything.

#include "os/lock_file.hpp"
#include "store/entry.hpp"

namespace kpk {

/// A holder sends a heartbeat this often. One that has sent none for kSilenceLimit is taken to have stopped.
constexpr std::chrono::milliseconds kHeartbeatInterval{250};
constexpr std::chrono::seconds kSilenceLimit{3};

/// Times another process's heartbeats by this process's own clock.
class HeartbeatMonitor {
 public:
  /// Says whether `heartbeat` has been the same for longer than kSilenceLimit.
  bool has_gone_silent(int64_t heartbeat);

 private:
  std::optional<int64_t> heartbeat_;
  Clock::time_point since_;
};

/// The right to compile one cache entry, shared between processes. Released on destruction or when the process dies.
class Lease {
 public:
  /// An urgent lease does not wait for a background one, whose low-priority worker may barely run.
  enum class Urgency { kUrgent, kBackground };

  enum class State {
    kHeld,
    kTaken,     ///< By a live process.
    kSilent,    ///< By one that has stopped, so the caller goes on without.
    kUnneeded,  ///< There is no cache to share, or its locks do not work.
  };

  /// Never blocks. An empty `folder` means that there is no cache.
  Lease(const std::string& folder, Access access, CacheKey key, Urgency urgency, HeartbeatMonitor& monitor);
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  State state() const { return state_; }
  void heartbeat() const;

 private:
  std::string path_;
  std::unique_ptr<LockFile> file_;
  State state_ = State::kUnneeded;
};

/// Clears away the lock files that killed processes and former hosts have left in `folder`.
void remove_abandoned_locks(const std::string& folder);

/// The suffix of the files that CrashNote keeps beside the locks.
constexpr std::string_view kCrashNoteSuffix = ".compiling";

}  // namespace kpk
