#pragma once

#include <deque>

#include "os/event.hpp"
#include "store/cache.hpp"
#include "store/remote_store.hpp"

namespace kpk {

/// The remote cache as a loader uses it: look-ups in batches, and a queue of uploads. It has no thread of its own.
/// Thread-safe.
class RemoteClient {
 public:
  /// Loads nothing.
  RemoteClient(RemoteOptions options, Log log) : options_(std::move(options)), log_(std::move(log)) {}
  ~RemoteClient() { delete store_.load(); }
  RemoteClient(const RemoteClient&) = delete;
  RemoteClient& operator=(const RemoteClient&) = delete;

  /// Loads the plug-in. That takes the dynamic linker's lock, so it is for the application's threads only.
  RemoteStore& open();
  /// Null until open(). The other methods then miss, or do nothing.
  RemoteStore* store() const { return store_; }

  RemoteCounts counts() const { return store() != nullptr ? store()->counts() : RemoteCounts(); }

  /// Lets the next batch include a key that is going to be fetched.
  void expect(CacheKey key);
  /// Null for a miss. The batch leaves out what `cache` has.
  Entry fetch(CacheKey key, Cache& cache);
  /// Fetches one batch off the front of `keys` into `cache`, or keeps it for fetch() if that does not take it. Returns
  /// the bytes that it got.
  uint64_t fetch_ahead(std::span<const CacheKey>& keys, Cache& cache);

  void queue_upload(Entry entry);
  bool has_queued_uploads();
  /// Makes the queued uploads on this thread, and waits for those that other threads are making.
  void upload_queued();
  /// Uploads those that the store lacks, on this thread.
  void fill(const std::vector<Entry>& entries);

 private:
  std::vector<Entry> look_up(const std::vector<CacheKey>& batch, size_t asked);
  void answer(const std::vector<CacheKey>& batch, const std::vector<Entry>& entries) KPK_REQUIRES(mutex_);

  const RemoteOptions options_;
  const Log log_;
  std::atomic<RemoteStore*> store_ = nullptr;

  Mutex mutex_;
  Event changed_;
  std::deque<CacheKey> expected_ KPK_GUARDED_BY(mutex_);
  /// While one look-up carries expected keys, the others ask for their own alone. Batches side by side would open
  /// hundreds of connections, and the timeout that follows would pause the remote cache for the needed units too.
  bool has_open_batch_ KPK_GUARDED_BY(mutex_) = false;
  /// Each key that has been in a batch. Its answer is empty while that is under way.
  std::map<CacheKey, std::optional<Entry>> answers_ KPK_GUARDED_BY(mutex_);
  std::deque<Entry> uploads_ KPK_GUARDED_BY(mutex_);
  unsigned uploading_threads_ KPK_GUARDED_BY(mutex_) = 0;
};

}  // namespace kpk
