#include "cache/cache.hpp"

#include <algorithm>

namespace kpk {

Cache::Cache(const CacheOptions& options, const Log& log) : options_(options), log_(log) {
  if (!options.directory.empty()) {
    const Access usual = options.shared ? Access::kShared : Access::kPrivate;
    const Access access = options.make_seed ? Access::kPublic : usual;
    writable_ = &stores_.emplace_back(DiskStore::Options{options.directory, false, options.shared, access}, log);
  }
  for (const std::string& seed : options.seed_directories) {
    stores_.emplace_back(DiskStore::Options{seed, true, options.shared}, log);
  }
}

std::optional<std::string> Cache::find(CacheKey key) {
  for (DiskStore& store : stores_) {
    if (auto entry = store.find(key)) {
      if (&store == writable_) used_bytes_ += entry->size();
      return entry;
    }
  }
  return std::nullopt;
}

bool Cache::contains(CacheKey key) {
  return std::ranges::any_of(stores_, [&](DiskStore& store) { return store.contains(key); });
}

void Cache::warn_of_loss(std::string_view cause) {
  if (!lost_entries_.exchange(true)) log_.warn("kernels will be compiled again at the next start: ", cause);
}

void Cache::store(CacheKey key, std::string_view entry) {
  try {
    if (writable_ == nullptr || !writable_->store(key, entry)) {
      lost_entries_ = true;  // By the user's choice, or with a warning already.
      return;
    }
    bytes_since_scan_ += entry.size();
    if (const uint64_t used = used_bytes_ += entry.size(); used > options_.max_size) {
      warn_of_loss(cat("they take at least ", format_size(used), ", and the cache is limited to ",
                       format_size(options_.max_size), ". Raise KPACK_CACHE_MAX_SIZE"));
    }
  } catch (...) {
    warn_of_loss(cat(current_error().what(), ". Set KPACK_CACHE_DIR to a writable folder with free space"));
  }
}

void Cache::store_hint(CacheKey key, std::string_view entry) {
  try {
    if (writable_ != nullptr) writable_->store(key, entry);
  } catch (...) {
    log_.debug("cannot store a hint: ", current_error().what());
  }
}

void Cache::tidy() {
  const std::lock_guard lock(tidy_mutex_);
  const uint64_t added = bytes_since_scan_;
  if (added == 0) return;
  // Other processes write too, so the size from the last scan is trusted for a sixteenth of the limit.
  if (scanned_size_ && *scanned_size_ + added <= options_.max_size && added <= options_.max_size / 16) return;
  bytes_since_scan_ -= added;
  try {
    scanned_size_ = writable_->prune(options_.max_size, options_.max_age);
  } catch (...) {
    log_.warn("cannot prune the cache: ", current_error().what());
  }
}

std::vector<StoreHealth> Cache::health() {
  std::vector<StoreHealth> all;
  for (DiskStore& store : stores_) all.push_back(store.health());
  return all;
}

}  // namespace kpk
