#include "store/cache.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "store/eviction.hpp"
#include "store/export.hpp"

namespace kpk {

DiskStore::Options store_options(const CacheOptions& options) {
  const Access with_others = options.shared == Sharing::kGroup ? Access::kGroup : Access::kShared;
  const Access usual = options.shared == Sharing::kNobody ? Access::kPrivate : with_others;
  return {options.directory, false, options.shared, options.make_seed ? Access::kPublic : usual};
}

Cache::Cache(const CacheOptions& options, const Log& log) : options_(options), log_(log) {
  if (!options.directory.empty()) writable_ = &stores_.emplace_back(store_options(options), log);
  for (const std::string& seed : options.seed_directories) {
    stores_.emplace_back(DiskStore::Options{seed, true, options.shared}, log);
  }
}

void Cache::add_export(std::string_view bytes) {
  const std::vector<std::string_view> entries = read_export(bytes);
  const Lock lock(mutex_);
  for (const std::string_view entry : entries) from_exports_.emplace(entry_key(entry), entry);
}

std::optional<std::string> Cache::find_in_exports(CacheKey key) {
  const Lock lock(mutex_);
  const auto found = from_exports_.find(key);
  return found != from_exports_.end() ? std::optional(found->second) : std::nullopt;
}

Lookup Cache::look_up(CacheKey key) {
  Miss miss = stores_.empty() ? Miss::kNoCache : Miss::kAbsent;
  for (DiskStore& store : stores_) {
    Lookup found = store.find(key);
    if (found.entry && &store == writable_) note_use(key, found.entry->size());
    if (found.entry && &store != writable_ && options_.copies_hits) this->store(key, *found.entry);
    if (found.entry) return found;
    miss = std::max(miss, found.miss);
  }
  Lookup embedded{find_in_exports(key), miss};
  if (embedded.entry && options_.copies_hits) store(key, *embedded.entry);
  return embedded;
}

std::vector<std::string> Cache::find_all(CacheKey key) {
  std::vector<std::string> entries;
  for (DiskStore& store : stores_) {
    if (std::optional<std::string> entry = store.find(key).entry) entries.push_back(std::move(*entry));
  }
  if (std::optional<std::string> entry = find_in_exports(key)) entries.push_back(std::move(*entry));
  if (options_.copies_hits) look_up(key);
  return entries;
}

/// Returns the size of all the different entries that this process has read or written.
uint64_t Cache::note_use(CacheKey key, uint64_t size) {
  const Lock lock(mutex_);
  // Past the limit the answer no longer changes, so the table need not grow.
  if (used_bytes_ <= options_.max_size && used_keys_.insert(key).second) used_bytes_ += size;
  return used_bytes_;
}

bool Cache::contains(CacheKey key) {
  return std::ranges::any_of(stores_, [&](DiskStore& store) { return store.contains(key); }) || find_in_exports(key);
}

void Cache::warn_of_loss(std::string_view cause) {
  if (!lost_entries_.exchange(true)) log_.warn("kernels will be compiled again at the next start: ", cause);
}

void Cache::store(CacheKey key, std::string_view entry, Cost cost) {
  const bool matters = cost == Cost::kCompile || options_.make_seed;
  try {
    if (writable_ == nullptr || !writable_->store(key, entry)) {
      if (matters) lost_entries_ = true;  // By the user's choice, or with a warning already.
      return;
    }
    bytes_since_scan_ += entry.size();
    if (const uint64_t used = note_use(key, entry.size()); matters && used > options_.max_size) {
      warn_of_loss(cat("they take at least ", format_size(used), ", and the cache is limited to ",
                       format_size(options_.max_size), ". Raise KPACK_CACHE_MAX_SIZE"));
    }
  } catch (...) {
    count([](Statistics& statistics) { ++statistics.failed_stores; });
    log_.info("not stored: ", current_error().what());
    if (matters)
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

bool Cache::is_eviction_due() const {
  // Each process may overshoot the limit by a sixteenth.
  return bytes_since_scan_ > (has_evicted_ ? options_.max_size / 16 : 0);
}

void Cache::evict_if_due() {
  if (!is_eviction_due()) return;
  has_evicted_ = true;
  bytes_since_scan_ = 0;
  try {
    const Evicted evicted = evict(*writable_, options_.max_size, options_.max_age, Sweep::kSample);
    count([&](Statistics& statistics) { statistics.evictions += evicted.entries; });
  } catch (...) {
    log_.warn("cannot prune the cache: ", current_error().what());
  }
}

std::vector<StoreHealth> Cache::health() {
  std::vector<StoreHealth> all;
  for (DiskStore& store : stores_) all.push_back(store.health());
  return all;
}

void Cache::count(const std::function<void(Statistics&)>& change) {
  constexpr std::chrono::milliseconds kSaveEvery{250};
  Lock lock(mutex_);
  change(unsaved_);
  const bool is_due = Clock::now() - saved_at_ >= kSaveEvery;
  lock.unlock();
  if (is_due) save_statistics();
}

void Cache::save_statistics() {
  Lock lock(mutex_);
  const Statistics more = std::exchange(unsaved_, {});
  saved_at_ = Clock::now();
  lock.unlock();
  if (more == Statistics() || lock_folder().empty()) return;
  add_statistics(writable_->statistics_path(), more, access());
}

void Cache::count_hit(std::string_view entry) {
  count([&](Statistics& statistics) {
    ++statistics.hits;
    statistics.saved_ms += static_cast<uint64_t>(std::llround(entry_cost(entry).count() * 1000));
  });
}

bool Cache::has_seed_from_another(const std::string& compiler, const std::vector<std::string>& others) {
  const Lock lock(mutex_);
  const auto [known, is_new] = seeds_differ_.try_emplace(compiler, false);
  for (auto store = stores_.begin(); is_new && store != stores_.end() && !known->second; ++store) {
    const std::vector<std::string> makers = store->options().read_only ? store->makers() : std::vector<std::string>();
    if (makers.empty() || std::ranges::count(makers, compiler) > 0 ||
        std::ranges::find_first_of(makers, others) != makers.end())
      continue;
    known->second = true;
    log_.warn("the seed in ", store->options().directory, " is of no use: it was made by ",
              printable(join(makers, " and ")), ", and this process compiles with ", compiler,
              ". Make it again with this kpack");
  }
  return known->second;
}

Miss Cache::count_miss(Miss miss, const std::string& compiler, const std::vector<std::string>& others) {
  if (!compiler.empty() && has_seed_from_another(compiler, others)) miss = std::max(miss, Miss::kOtherCompiler);
  count([&](Statistics& statistics) { ++statistics.misses[static_cast<size_t>(miss)]; });
  if (!compiler.empty()) note_maker(compiler);
  return miss;
}

void Cache::note_maker(const std::string& compiler) {
  try {
    if (options_.make_seed) writable_->add_maker(compiler);
  } catch (const Error& error) {
    warn_of_loss(error.what());
  }
}

std::string Cache::lock_folder() {
  try {
    // A seed holds nothing that depends on how it was made.
    if (writable_ == nullptr || options_.make_seed || !writable_->prepare()) return {};
    make_directories(writable_->state_folder(), access());
    return writable_->state_folder();
  } catch (const Error&) {
    return {};  // Storing will say why.
  }
}

}  // namespace kpk
