#include "store/remote_client.hpp"

#include <algorithm>
#include <utility>

namespace kpk {
namespace {

// HTTP/1.1 takes a connection for each.
constexpr size_t kBatchSize = 32;

}  // namespace

RemoteStore& RemoteClient::open() {
  RemoteStore* first = store_;
  if (first != nullptr) return *first;
  // No lock is held, since a thread that waited for it could be inside dlopen. The first store to be ready is kept.
  auto made = std::make_unique<RemoteStore>(options_, log_);
  made->open();
  return store_.compare_exchange_strong(first, made.get()) ? *made.release() : *first;
}

void RemoteClient::expect(CacheKey key) {
  const Lock lock(mutex_);
  expected_.push_back(key);
}

/// An entry for each of the batch. Those after the first `asked` are null.
std::vector<Entry> RemoteClient::look_up(const std::vector<CacheKey>& batch, size_t asked) {
  std::vector<Entry> entries;
  try {
    for (std::optional<std::string>& found : store()->get({batch.data(), asked}))
      entries.push_back(to_entry(std::move(found)));
  } catch (const std::exception& error) {
    log_.debug("a look-up in the remote cache failed: ", error.what());  // Those who wait for the batch get a miss.
  }
  entries.resize(batch.size());
  return entries;
}

void RemoteClient::answer(const std::vector<CacheKey>& batch, const std::vector<Entry>& entries) {
  for (size_t i = 0; i < batch.size(); ++i) answers_[batch[i]] = entries[i];
  changed_.notify_all();
}

Entry RemoteClient::fetch(CacheKey key, Cache& cache) {
  if (store() == nullptr) return nullptr;
  Lock lock(mutex_);
  if (answers_.try_emplace(key).second) {
    std::vector<CacheKey> batch{key};
    for (; !has_open_batch_ && !expected_.empty() && batch.size() < kBatchSize; expected_.pop_front()) {
      if (answers_.try_emplace(expected_.front()).second) batch.push_back(expected_.front());
    }
    if (batch.size() > 1) has_open_batch_ = true;
    lock.unlock();
    const auto local =
        std::ranges::stable_partition(batch, [&](CacheKey other) { return other == key || !cache.contains(other); });
    const std::vector<Entry> entries = look_up(batch, batch.size() - local.size());
    lock.lock();
    if (batch.size() > 1) has_open_batch_ = false;
    answer(batch, entries);
  }
  std::optional<Entry>& found = answers_[key];
  changed_.wait(mutex_, [&] { return found.has_value(); });
  return std::exchange(*found, nullptr);
}

uint64_t RemoteClient::fetch_ahead(std::span<const CacheKey>& keys, Cache& cache) {
  std::vector<CacheKey> batch;
  for (; !keys.empty() && batch.size() < kBatchSize; keys = keys.subspan(1)) {
    if (!cache.contains(keys[0])) batch.push_back(keys[0]);
  }
  Lock lock(mutex_);
  std::erase_if(batch, [&](CacheKey key) KPK_REQUIRES(mutex_) { return !answers_.try_emplace(key).second; });
  lock.unlock();
  std::vector<Entry> entries = look_up(batch, batch.size());
  uint64_t bytes = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!entries[i]) continue;
    bytes += entries[i]->size();
    cache.store(batch[i], *entries[i], Cache::Cost::kSlight);
    if (cache.contains(batch[i])) entries[i] = nullptr;
  }
  lock.lock();
  answer(batch, entries);
  return bytes;
}

void RemoteClient::queue_upload(Entry entry) {
  const Lock lock(mutex_);
  uploads_.push_back(std::move(entry));
}

bool RemoteClient::has_queued_uploads() {
  const Lock lock(mutex_);
  return !uploads_.empty();
}

void RemoteClient::upload_queued() {
  Lock lock(mutex_);
  ++uploading_threads_;
  while (!uploads_.empty()) {
    const auto end = uploads_.begin() + static_cast<ptrdiff_t>(std::min(uploads_.size(), kBatchSize));
    const std::vector<Entry> batch(uploads_.begin(), end);
    uploads_.erase(uploads_.begin(), end);
    lock.unlock();
    try {
      store()->put(batch);
    } catch (const std::exception& error) {
      log_.debug("an upload failed: ", error.what());
    }
    lock.lock();
  }
  --uploading_threads_;
  changed_.notify_all();
  changed_.wait(mutex_, [&]() KPK_REQUIRES(mutex_) { return uploading_threads_ == 0; });
}

void RemoteClient::fill(const std::vector<Entry>& entries) {
  upload_queued();
  for (size_t start = 0; start < entries.size() && open().can_write(); start += kBatchSize) {
    const std::span batch = std::span(entries).subspan(start, std::min(kBatchSize, entries.size() - start));
    std::vector<CacheKey> keys;
    for (const Entry& entry : batch) keys.push_back(entry_key(*entry));
    const std::vector<std::optional<std::string>> found = open().get(keys);
    std::vector<Entry> missing;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!found[i]) missing.push_back(batch[i]);
    }
    open().put(missing);
  }
}

}  // namespace kpk
