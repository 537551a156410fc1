#include "store/store.hpp"

#include <thread>

namespace kpk {
namespace {

/// Null if locks do not work, or if their holder has stopped. The caller then goes on without.
std::unique_ptr<LockFile> lock_hints(Cache& cache) {
  constexpr int kTries = 200;
  const std::string folder = cache.lock_folder();
  std::unique_ptr<LockFile> file = folder.empty() ? nullptr : LockFile::open(folder + "/hints", cache.access());
  for (int tries = 0; file && file->try_lock(0, 1) == LockFile::Outcome::kBusy; ++tries) {
    if (tries == kTries) return nullptr;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return file;
}

}  // namespace

void Claim::heartbeat() const {
  local_->heartbeat();
  remote_->heartbeat();
}

Store::Store(const CacheOptions& cache, const RemoteOptions& remote, Log log, std::function<void(Chore)> on_due)
    : log_(std::move(log)), on_due_(std::move(on_due)), cache_(cache, log_) {
  if (!remote.url.empty()) remote_.emplace(remote, log_);
  if (remote_ && !remote.program.empty()) working_set_.emplace(*remote_, cache_, remote.program);
}

Entry Store::get(CacheKey key, Tier tier) {
  if (tier == Tier::kRemote) {
    const Entry entry = remote_ ? keep_locally(key, remote_->fetch(key, cache_)) : nullptr;
    return entry || !working_set_ ? entry : get(key);  // It may have been fetched ahead since the local miss.
  }
  Span span(log_.trace(), "cache", [&] { return "read " + key.hash.hex(); });
  Entry entry = to_entry(cache_.find(key));
  span.set_outcome(entry ? "hit" : "miss");
  return entry;
}

Entry Store::keep_locally(CacheKey key, Entry entry, Cache::Cost cost) {
  if (!entry) return entry;
  const Span span(log_.trace(), "cache", [&] { return "write " + key.hash.hex(); });
  cache_.store(key, *entry, cost);
  if (cache_.is_eviction_due()) on_due_(Chore::kEvict);
  return entry;
}

// A holder puts its entry before it lets go of its lease. So each cache is read after its lease has been asked for,
// and no finished entry is missed.
Claim Store::lease(CacheKey key, const LeaseTerms& terms, LeaseWait& wait) {
  Claim claim;
  claim.local_ = std::make_unique<Lease>(cache_.lock_folder(), cache_.access(), key, terms.urgency, wait.local_holder);
  if (claim.local_->state() == Lease::State::kTaken) {
    claim.outcome = Claim::Outcome::kElsewhere;
    return claim;
  }
  Lookup found = terms.trusts_cache ? cache_.look_up(key) : Lookup{.miss = Miss::kRejected};
  claim.miss = found.miss;
  claim.entry = to_entry(std::move(found.entry));
  if (!claim.entry) {
    RemoteStore* const store = remote_ ? &remote_->store() : nullptr;
    claim.remote_ = std::make_unique<RemoteLease>(store, key, terms.urgency, terms.predicted, wait.remote);
    if (terms.trusts_cache) claim.entry = keep_locally(key, claim.remote_->entry());
  }
  if (claim.entry) {
    claim.outcome = Claim::Outcome::kCached;
  } else if (terms.trusts_cache && claim.remote_->is_held_elsewhere()) {
    claim.outcome = Claim::Outcome::kElsewhere;
  } else {
    warn_of_ignored_leases(claim, terms);
  }
  return claim;
}

void Store::warn_of_ignored_leases(const Claim& claim, const LeaseTerms& terms) {
  if (claim.remote_->wasted_wait() > Seconds() && !has_warned_of_remote_lease_.exchange(true)) {
    log_.warn("waited ", format_duration(claim.remote_->wasted_wait()),
              " for a replica that holds a lease in the remote cache, so this one compiles ", terms.describe());
  }
  if (claim.local_->state() == Lease::State::kSilent) {
    log_.warn("waited ", format_duration(kSilenceLimit), " for a process that has stopped, so this one compiles ",
              terms.describe());
  }
}

Entry Store::put(CacheKey key, std::string_view contents, Seconds took, Cache::Cost cost, Claim* claim) {
  Entry entry = keep_locally(key, to_entry(encode_entry(key, contents, took)), cost);
  if (claim != nullptr && remote_ && remote_->store().can_write()) {
    remote_->queue_upload(entry);
    claim->remote_->keep_until_expiry();
    on_due_(Chore::kUpload);
  }
  return entry;
}

std::string Store::read_hint(CacheKey key) {
  try {
    const std::optional<std::string> entry = cache_.find(key);
    return entry ? decode_entry(*entry) : "";
  } catch (const Error&) {
    return "";
  }
}

void Store::update_hint(CacheKey key, const std::function<std::string(const std::string&)>& edit) {
  // The entry would seem to be missing, and be replaced by less.
  require_free_descriptor();
  const std::unique_ptr<LockFile> lock = lock_hints(cache_);
  cache_.store_hint(key, encode_entry(key, edit(read_hint(key)), {}));
}

void Store::open_remote(uint32_t group) {
  if (remote_) remote_->store().open();
  if (!working_set_) return;
  working_set_->want(group);
  if (working_set_->has_to_fetch()) on_due_(Chore::kFetchAhead);
  if (working_set_->has_to_publish()) on_due_(Chore::kPublishUses);
}

void Store::fetch_ahead(uint32_t group) {
  if (working_set_ && (is_open() || !working_set_->was_fetched_before())) open_remote(group);
}

void Store::note_use(CacheKey key, uint32_t group) {
  if (!working_set_) return;
  working_set_->note_use(key, group);
  if (working_set_->has_to_publish()) on_due_(Chore::kPublishUses);
}

void Store::do_chore(Chore chore) {
  switch (chore) {
    case Chore::kFetchAhead:
      working_set_->fetch();
      if (cache_.is_eviction_due()) on_due_(Chore::kEvict);
      break;
    case Chore::kPublishUses:
      working_set_->publish();
      break;
    case Chore::kUpload:
      remote_->upload_queued();
      break;
    case Chore::kEvict:
      cache_.evict_if_due();
      break;
  }
}

void Store::wind_down() {
  if (working_set_) working_set_->stop_fetching();
  if (remote_) remote_->store().wind_down();
}

}  // namespace kpk
