// Everything that keeps compiled code, behind get, lease and put: the local cache with its seeds, and the remote cache.
//
// A store can only save time. A fault of one is logged, and is then a miss or a put that did not happen.
//
// It has no thread. What is too slow for its caller, such as an upload, it leaves as a chore, and tells its owner.
#pragma once

#include "store/remote_lease.hpp"
#include "store/working_set.hpp"

namespace kpk {

/// How long a unit has waited for others' leases. It lasts from one try to the next.
struct LeaseWait {
  HeartbeatMonitor local_holder;
  RemoteWait remote;
};

/// The outcome of asking for the right to compile an entry. That right lasts as long as this object.
class Claim {
 public:
  enum class Outcome {
    kGranted,
    kCached,     ///< Somebody has compiled it since the look-up.
    kElsewhere,  ///< Another process or replica is compiling it.
  };

  Outcome outcome = Outcome::kGranted;
  Entry entry;                ///< For kCached.
  Miss miss = Miss::kAbsent;  ///< For kGranted: why the local cache has not served.

  /// Shows the others that the holder is alive. Call it every kHeartbeatInterval.
  void heartbeat() const;

 private:
  friend class Store;

  std::unique_ptr<Lease> local_;
  std::unique_ptr<RemoteLease> remote_;
};

/// Thread-safe.
class Store {
 public:
  enum class Tier { kLocal, kRemote };
  enum class Chore { kFetchAhead, kPublishUses, kUpload, kEvict };

  struct LeaseTerms {
    Lease::Urgency urgency = Lease::Urgency::kUrgent;
    Seconds predicted{};                    ///< How long the compile should take.
    bool trusts_cache = true;               ///< False if the driver has refused the entry that is there.
    std::function<std::string()> describe;  ///< What is to be compiled, for warnings.
  };

  /// `on_due` is called, on any thread, whenever do_chore() has more to do.
  Store(const CacheOptions& cache, const RemoteOptions& remote, Log log, std::function<void(Chore)> on_due);

  /// Null for a miss. A remote hit is also put into the local cache.
  Entry get(CacheKey key, Tier tier = Tier::kLocal);
  /// Never waits for another process.
  Claim lease(CacheKey key, const LeaseTerms& terms, LeaseWait& wait);
  /// Into the local cache, and with a claim also into the remote one. `took` is how long the contents took to make.
  Entry put(CacheKey key, std::string_view contents, Seconds took, Cache::Cost cost, Claim* claim = nullptr);

  /// Replaces a local entry that several processes add to, such as a list of kernels. `edit` is given its contents,
  /// which are empty if it is missing. Throws only a shortage, after which the entry is as it was.
  void update_hint(CacheKey key, const std::function<std::string(const std::string&)>& edit);
  /// The contents of such an entry, or empty.
  std::string read_hint(CacheKey key);

  /// For its statistics and its folder of locks.
  Cache& cache() { return cache_; }

  // The rest does nothing without a remote cache. A `group` is one of WorkingSet's.

  /// Null without a remote cache.
  RemoteClient* remote() { return remote_ ? &*remote_ : nullptr; }
  /// Loads the plug-in, so it is for the application's threads only. What the program's other replicas have used of
  /// the group is then fetched ahead.
  void open_remote(uint32_t group);
  /// The same before anything has missed, unless this disk has seen the program before.
  void fetch_ahead(uint32_t group);
  /// Whether open_remote() has been called, or need not be.
  bool is_open() { return !remote_ || remote_->store().is_opened(); }
  /// Tells the program's other replicas.
  void note_use(CacheKey key, uint32_t group);

  /// Each kind runs on one thread at a time.
  void do_chore(Chore chore);
  /// From now on nothing is fetched ahead, and uploads start for only one more timeout.
  void wind_down();

 private:
  Entry keep_locally(CacheKey key, Entry entry, Cache::Cost cost = Cache::Cost::kCompile);
  void warn_of_ignored_leases(const Claim& claim, const LeaseTerms& terms);

  const Log log_;
  const std::function<void(Chore)> on_due_;
  Cache cache_;
  std::optional<RemoteClient> remote_;
  std::optional<WorkingSet> working_set_;  ///< Empty without a remote cache, or if no program is named.
  std::atomic<bool> has_warned_of_remote_lease_ = false;
};

}  // namespace kpk
