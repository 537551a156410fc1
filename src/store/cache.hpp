#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "os/mutex.hpp"
#include "store/disk_store.hpp"

namespace kpk {

struct CacheOptions {
  std::string directory;  ///< Empty for no writable cache.
  std::vector<std::string> seed_directories;
  uint64_t max_size = 4 * kGiB;
  uint64_t max_age = uint64_t{90} * 86400;  ///< Seconds.
  Sharing shared = Sharing::kNobody;
  bool make_seed = false;    ///< Write entries that every user can read.
  bool copies_hits = false;  ///< Write what is found in the other folders too.
};

/// Of the writable store.
DiskStore::Options store_options(const CacheOptions& options);

/// The writable store over any read-only seeds. Thread-safe. It can only save time: a fault is logged, and
/// is then a miss or a store that did not happen.
class Cache {
 public:
  Cache(const CacheOptions& options, const Log& log);
  ~Cache() { save_statistics(); }
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;

  /// Serves the entries of an export too, after those of the folders. Throws if it is damaged.
  void add_export(std::string_view bytes);

  Lookup look_up(CacheKey key);
  std::optional<std::string> find(CacheKey key) { return look_up(key).entry; }
  /// From each store that has one, in the order in which find() looks.
  std::vector<std::string> find_all(CacheKey key);
  bool contains(CacheKey key);
  /// Whether making an entry again would take long enough for its loss to deserve a warning.
  enum class Cost { kCompile, kSlight };
  void store(CacheKey key, std::string_view entry, Cost cost = Cost::kCompile);

  /// For an entry whose loss costs no compile, and so deserves no warning.
  void store_hint(CacheKey key, std::string_view entry);

  /// Whether the stores since the last eviction may have broken the limits.
  bool is_eviction_due() const;
  /// Enforces the limits. It can take long, so call it where nobody waits, and on one thread at a time.
  void evict_if_due();

  std::vector<StoreHealth> health();

  // For units only, once each.
  void count_hit(std::string_view entry);
  /// `compiler` is the one of kpack's that is about to run, if any, and seeds of the `others` serve too. Returns the
  /// reason, which it may have made more precise.
  Miss count_miss(Miss miss, const std::string& compiler, const std::vector<std::string>& others = {});
  /// Notes in a seed that is being made that it has code of this compiler's.
  void note_maker(const std::string& compiler);
  /// Counts are also saved as they come, but only now and then.
  void save_statistics();

  /// Where processes that share the cache keep their locks. Empty if they have no such place.
  std::string lock_folder();
  Access access() const { return writable_ != nullptr ? writable_->options().access : Access::kPrivate; }

  /// Whether everything given to store() is on disk, as far as this process knows.
  bool kept_everything() const { return !lost_entries_; }

 private:
  uint64_t note_use(CacheKey key, uint64_t size) KPK_EXCLUDES(mutex_);
  std::optional<std::string> find_in_exports(CacheKey key) KPK_EXCLUDES(mutex_);
  void warn_of_loss(std::string_view cause);
  void count(const std::function<void(Statistics&)>& change);
  bool has_seed_from_another(const std::string& compiler, const std::vector<std::string>& others);

  CacheOptions options_;
  Log log_;
  std::list<DiskStore> stores_;
  DiskStore* writable_ = nullptr;
  std::atomic<bool> lost_entries_ = false;
  std::atomic<uint64_t> bytes_since_scan_ = 0;

  std::atomic<bool> has_evicted_ = false;

  Mutex mutex_;
  std::map<CacheKey, std::string> from_exports_ KPK_GUARDED_BY(mutex_);
  std::set<CacheKey> used_keys_ KPK_GUARDED_BY(mutex_);
  uint64_t used_bytes_ KPK_GUARDED_BY(mutex_) = 0;
  Statistics unsaved_ KPK_GUARDED_BY(mutex_);
  Clock::time_point saved_at_ KPK_GUARDED_BY(mutex_);
  std::map<std::string, bool> seeds_differ_ KPK_GUARDED_BY(mutex_);  ///< By compiler.
};

}  // namespace kpk
