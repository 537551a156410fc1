#pragma once

#include <deque>

#include "cache/cache.hpp"
#include "cache/remote_store.hpp"
#include "compile/pool.hpp"

namespace kpk {

/// The remote layer as jobs use it: look-ups in batches, uploads in the background, and leases between replicas.
/// All of it runs on the Pool, so that exit and fork find it at rest. Thread-safe.
class Fleet : public std::enable_shared_from_this<Fleet> {
 public:
  using Entry = std::shared_ptr<const std::string>;

  /// Loads nothing and connects to nothing until a unit misses the local cache.
  Fleet(RemoteOptions options, Log log) : options_(std::move(options)), log_(std::move(log)) {}

  RemoteStore& store();

  /// Lets the next batch include a unit that a worker is going to ask for.
  void expect(CacheKey key);
  /// Null for a miss. The batch leaves out what `cache` has.
  Entry fetch(CacheKey key, Cache& cache);

  /// The right to compile a unit for all replicas. Released on destruction, unless its result is being uploaded.
  class Claim {
   public:
    /// `fleet` may be null.
    Claim(Fleet* fleet, CacheKey key, bool is_urgent);
    ~Claim();
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    bool is_taken() const { return is_taken_; }
    /// What another replica has finished since the last look, or null.
    const Entry& entry() const { return entry_; }
    void heartbeat() const;
    void upload(Entry entry);

   private:
    Fleet* fleet_;
    std::string lease_;  ///< Empty unless it is held.
    bool is_taken_ = false;
    Entry entry_;
  };

  /// Waits until every upload has been made or has failed.
  void flush();
  /// Uploads those that the store lacks, on this thread.
  void fill(const std::vector<Entry>& entries);

 private:
  void enqueue(Entry entry);
  void upload_all();

  const RemoteOptions options_;
  const Log log_;
  std::once_flag opening_;
  std::optional<RemoteStore> store_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<CacheKey> expected_;
  std::map<CacheKey, std::optional<Entry>> answers_;  ///< Empty while the batch is under way.
  std::deque<Entry> uploads_;
  bool is_upload_queued_ = false;
  unsigned uploading_ = 0;
};

}  // namespace kpk
