// The remote cache as a loader uses it: look-ups in batches, and a queue of uploads.
//
// A round trip costs more than the entries in it, so one look-up also asks for the keys that are expected next, and
// keeps their answers. An answer is given out once. A miss is kept only for moments, since another replica may upload
// the entry at any time. Whoever comes later asks the server again.
#pragma once

#include <deque>

#include "os/per_process.hpp"
#include "store/cache.hpp"
#include "store/remote_store.hpp"

namespace kpk {

/// It has no thread of its own. Thread-safe.
class RemoteClient {
 public:
  /// Loads nothing.
  RemoteClient(RemoteOptions options, Log log) : log_(log), store_(std::move(options), std::move(log)) {}

  RemoteStore& store() { return store_; }

  /// Lets the next batch include a key that is going to be fetched.
  void expect(CacheKey key);
  /// Null for a miss. The batch leaves out what `cache` has.
  Entry fetch(CacheKey key, Cache& cache);
  /// Fetches one batch off the front of `keys` into `cache`, or keeps it for fetch() if that does not take it. Returns
  /// the bytes that it got.
  uint64_t fetch_ahead(std::span<const CacheKey>& keys, Cache& cache);

  void queue_upload(Entry entry);
  /// Makes the queued uploads on this thread.
  void upload_queued();
  /// Waits for all queued uploads, and then uploads those of `entries` that the store lacks, on this thread.
  void fill(const std::vector<Entry>& entries);

 private:
  struct Answer {
    enum class State { kUnderWay, kReady, kGiven };

    State state = State::kUnderWay;
    Entry entry;
    Clock::time_point expiry;  ///< Of a miss.

    /// Whether the server has to be asked again.
    bool is_spent() const;
  };

  /// A forked child starts with none of this: the threads that were exchanging are its parent's.
  struct Queues {
    Mutex mutex;
    std::atomic<uint32_t> changes = 0;
    std::deque<CacheKey> expected KPK_GUARDED_BY(mutex);
    /// While one look-up carries expected keys, the others ask for their own alone. Batches side by side would open
    /// hundreds of connections, and the timeout that follows would pause the remote cache for the needed units too.
    bool has_open_batch KPK_GUARDED_BY(mutex) = false;
    std::map<CacheKey, Answer> answers KPK_GUARDED_BY(mutex);  ///< Of each key that has been in a batch.
    std::deque<Entry> uploads KPK_GUARDED_BY(mutex);
    unsigned uploading_threads KPK_GUARDED_BY(mutex) = 0;

    void announce_change() KPK_REQUIRES(mutex);
    /// Lets go of the mutex meanwhile, and lets a fork pass. It may return early.
    void wait_for_change() KPK_REQUIRES(mutex);
    std::vector<CacheKey> start_batch(CacheKey first) KPK_REQUIRES(mutex);
  };

  std::vector<Entry> look_up(std::span<const CacheKey> keys);

  const Log log_;
  RemoteStore store_;
  PerProcess<Queues> queues_;
};

}  // namespace kpk
