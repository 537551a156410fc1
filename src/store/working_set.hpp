#pragma once

#include <map>
#include <set>

#include "store/remote_client.hpp"

namespace kpk {

/// The cache entries that a program uses, as a list that its replicas share through the remote cache. With it a new
/// replica fetches them together, and not one round trip after the other. It only saves time, so of two replicas that
/// write at once, one may lose. It has no thread of its own. Thread-safe.
class WorkingSet {
 public:
  /// Each entry belongs to a group: the number of a unit's architecture, or this.
  static constexpr uint32_t kPlans = 0;

  WorkingSet(RemoteClient& remote, Cache& cache, const std::string& program);

  /// Whether an earlier run has fetched the list to this disk, which then probably has the entries too.
  bool was_fetched_before() const { return cache_.contains(key_); }

  // These only leave work for work().
  void want(uint32_t group);
  void note_use(CacheKey key, uint32_t group);
  /// After this nothing more is fetched ahead. Uses are still published.
  void stop_fetching() { is_stopped_ = true; }

  bool has_work();
  /// Fetches the list and the wanted groups' entries, and publishes uses that the list lacks.
  void work();

 private:
  struct Line {
    uint32_t group;
    uint64_t hour;  ///< Of its last use, since 1970.
  };
  using List = std::map<CacheKey, Line>;
  enum class State { kNotFetched, kFetching, kFetched, kFailed };

  static List parse(std::string_view text);
  static std::vector<std::pair<CacheKey, Line>> recent_lines(const List& list);
  bool can_publish() const KPK_REQUIRES(mutex_);
  void fetch_list();
  void fetch_entries();
  void publish();

  RemoteClient& remote_;
  Cache& cache_;
  const CacheKey key_;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<uint64_t> bytes_ahead_ = 0;

  Mutex mutex_;
  State state_ KPK_GUARDED_BY(mutex_) = State::kNotFetched;
  List list_ KPK_GUARDED_BY(mutex_);
  std::set<uint32_t> wanted_ KPK_GUARDED_BY(mutex_);
  std::set<uint32_t> unfetched_ KPK_GUARDED_BY(mutex_);
  std::set<CacheKey> used_ KPK_GUARDED_BY(mutex_);
  List unpublished_ KPK_GUARDED_BY(mutex_);
  bool is_publishing_ KPK_GUARDED_BY(mutex_) = false;
};

}  // namespace kpk
