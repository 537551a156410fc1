#pragma once

#include "store/lease.hpp"
#include "store/remote_store.hpp"

namespace kpk {

/// How long one unit has been kept waiting by other replicas' leases. A server may keep a lease for ever, and a holder
/// may hang and go on renewing it, so the wait has a limit. Urgent and background leases are timed apart: time spent
/// behind a low-priority worker says nothing about the replica that took the unit up because it needs it.
class RemoteWait {
 public:
  /// Notes that a look at time `now` found a lease of this kind taken.
  void note_taken(Lease::Urgency holder, Clock::time_point now);
  Seconds behind(Lease::Urgency holder) const { return holder == Lease::Urgency::kUrgent ? urgent_ : background_; }
  /// How often the wait for this kind of lease has reached its limit, for a compile that should take `predicted`.
  unsigned round(Lease::Urgency holder, Seconds predicted) const;

 private:
  Seconds urgent_{};
  Seconds background_{};
  std::optional<Lease::Urgency> last_holder_;
  Clock::time_point last_look_;
};

/// The right to compile a unit for all replicas that share a remote cache. It only saves work, and stores without
/// leases grant it to everybody. Released on destruction.
class RemoteLease {
 public:
  /// Never waits for another replica, but notes in `wait` which lease is in the way. All who have reached the limit of
  /// that wait once compete for a second lease, and after that nobody asks. `store` may be null.
  RemoteLease(RemoteStore* store, CacheKey key, Lease::Urgency urgency, Seconds predicted, RemoteWait& wait);
  ~RemoteLease();
  RemoteLease(const RemoteLease&) = delete;
  RemoteLease& operator=(const RemoteLease&) = delete;

  bool is_held_elsewhere() const { return is_held_elsewhere_; }
  /// How long the caller has waited for leases that it now ignores, or zero if it ignores none.
  Seconds wasted_wait() const { return wasted_wait_; }
  /// What another replica has uploaded since the look-up missed, or null.
  const Entry& entry() const { return entry_; }
  void heartbeat() const;
  /// Leaves the lease to expire, so that no replica starts compiling while the result is still being uploaded.
  void keep_until_expiry() { name_.clear(); }

 private:
  RemoteStore* store_;
  std::string name_;  ///< Empty unless it is held.
  bool is_held_elsewhere_ = false;
  Seconds wasted_wait_{};
  Entry entry_;
};

}  // namespace kpk
