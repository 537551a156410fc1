// The cache entries that a program uses, as a list that its replicas share through the remote cache. With it a new
// replica fetches them together, and not one round trip after the other.
//
// Every replica adds to the one list, and a plain HTTP server has no way to replace an object only if it is unchanged.
// So a writer reads the list, adds its lines and writes it. It then waits for longer than another writer can have been
// in the middle of the same, reads the list again, and repeats all that while any of its lines are missing.
#pragma once

#include <map>
#include <set>

#include "store/remote_client.hpp"

namespace kpk {

/// It has no thread of its own. Thread-safe, but fetch() and publish() each run on one thread at a time.
class WorkingSet {
 public:
  /// Each entry belongs to a group: the number of a unit's architecture, or this.
  static constexpr uint32_t kPlans = 0;

  WorkingSet(RemoteClient& remote, Cache& cache, const std::string& program);

  /// Whether an earlier run has fetched the list to this disk, which then probably has the entries too.
  bool was_fetched_before() const { return cache_.contains(key_); }

  // These only leave work for fetch() and publish().
  void want(uint32_t group);
  void note_use(CacheKey key, uint32_t group);
  /// After this nothing more is fetched ahead. Uses are still published.
  void stop_fetching() { is_stopped_ = true; }

  bool has_to_fetch() const;
  /// Fetches the list, and the entries of the groups that are wanted.
  void fetch();

  bool has_to_publish() const;
  /// Adds the uses that the list lacks.
  void publish();

 private:
  struct Line {
    uint32_t group;
    uint64_t hour;  ///< Of its last use, since 1970.
  };
  using List = std::map<CacheKey, Line>;

  static List parse(const Entry& entry);
  static std::string format(const List& list);
  static std::vector<std::pair<CacheKey, Line>> recent_lines(const List& list);
  /// The lines of `own` that would survive in `list`, and that it lacks or has with too old a time.
  static List news_for(const List& list, const List& own);
  bool fetch_list();
  bool merge_into_remote(const List& own);
  void upload_plans(const List& lines);

  RemoteClient& remote_;
  Cache& cache_;
  const CacheKey key_;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<uint64_t> bytes_ahead_ = 0;

  mutable Mutex mutex_;
  std::optional<List> list_ KPK_GUARDED_BY(mutex_);  ///< As it was read last.
  std::set<uint32_t> wanted_ KPK_GUARDED_BY(mutex_);
  std::set<uint32_t> unfetched_ KPK_GUARDED_BY(mutex_);
  List used_ KPK_GUARDED_BY(mutex_);
  bool has_new_uses_ KPK_GUARDED_BY(mutex_) = false;
};

}  // namespace kpk
