#include "store/remote_client.hpp"

#include <algorithm>
#include <utility>

#include "os/fork_gate.hpp"
#include "os/thread.hpp"

namespace kpk {
namespace {

// HTTP/1.1 takes a connection for each.
constexpr size_t kBatchSize = 32;

/// Until when a miss stands that the server has just given, to a request that was sent at `asked`. The slower the
/// server, the longer, so that asking again takes a small share of the time.
Clock::time_point expiry_of_miss(Clock::time_point asked) {
  constexpr std::chrono::seconds kShortestLife{2};
  constexpr int kRoundTrips = 30;
  const Clock::time_point now = Clock::now();
  return now + std::max<Clock::duration>(kShortestLife, kRoundTrips * (now - asked));
}

}  // namespace

bool RemoteClient::Answer::is_spent() const {
  if (state == State::kReady) return entry == nullptr && Clock::now() > expiry;
  return state == State::kGiven;
}

void RemoteClient::Queues::announce_change() {
  ++changes;
  wake_all(changes);
}

void RemoteClient::Queues::wait_for_change() {
  const uint32_t seen = changes;
  mutex.unlock();
  allow_fork([&] { sleep_on(changes, seen, std::nullopt); });
  mutex.lock();
}

std::vector<CacheKey> RemoteClient::Queues::start_batch(CacheKey first) {
  std::vector<CacheKey> batch{first};
  answers[first] = {};
  for (; !has_open_batch && !expected.empty() && batch.size() < kBatchSize; expected.pop_front()) {
    if (answers.try_emplace(expected.front()).second) batch.push_back(expected.front());
  }
  if (batch.size() > 1) has_open_batch = true;
  return batch;
}

void RemoteClient::expect(CacheKey key) {
  Queues& queues = queues_.get();
  const Lock lock(queues.mutex);
  if (const auto known = queues.answers.find(key); known != queues.answers.end() && known->second.is_spent())
    queues.answers.erase(known);
  queues.expected.push_back(key);
}

/// An entry or null for each key.
std::vector<Entry> RemoteClient::look_up(std::span<const CacheKey> keys) {
  std::vector<Entry> entries;
  try {
    for (std::optional<std::string>& found : store_.get(keys)) entries.push_back(to_entry(std::move(found)));
  } catch (const std::exception& error) {
    log_.debug("a look-up in the remote cache failed: ", error.what());  // Those who wait for the batch get a miss.
  }
  entries.resize(keys.size());
  return entries;
}

Entry RemoteClient::fetch(CacheKey key, Cache& cache) {
  Queues& queues = queues_.get();
  Lock lock(queues.mutex);
  while (queues.answers.contains(key) && queues.answers[key].state == Answer::State::kUnderWay)
    queues.wait_for_change();
  if (const auto known = queues.answers.find(key); known != queues.answers.end() && !known->second.is_spent()) {
    known->second.state = Answer::State::kGiven;
    return std::move(known->second.entry);
  }

  std::vector<CacheKey> batch = queues.start_batch(key);
  lock.unlock();
  const auto local =
      std::ranges::stable_partition(batch, [&](CacheKey other) { return other == key || !cache.contains(other); });
  const Clock::time_point asked = Clock::now();
  const std::vector<Entry> entries = look_up(std::span(batch).first(batch.size() - local.size()));
  const Clock::time_point expiry = expiry_of_miss(asked);
  lock.lock();
  if (batch.size() > 1) queues.has_open_batch = false;
  for (size_t i = 0; i < batch.size(); ++i) {
    const bool is_to_keep = i > 0 && i < entries.size();
    queues.answers[batch[i]] =
        is_to_keep ? Answer{Answer::State::kReady, entries[i], expiry} : Answer{Answer::State::kGiven};
  }
  queues.announce_change();
  return entries[0];
}

uint64_t RemoteClient::fetch_ahead(std::span<const CacheKey>& keys, Cache& cache) {
  std::vector<CacheKey> batch;
  for (; !keys.empty() && batch.size() < kBatchSize; keys = keys.subspan(1)) {
    if (!cache.contains(keys[0])) batch.push_back(keys[0]);
  }
  Queues& queues = queues_.get();
  Lock lock(queues.mutex);
  std::erase_if(batch,
                [&](CacheKey key) KPK_REQUIRES(queues.mutex) { return !queues.answers.try_emplace(key).second; });
  lock.unlock();
  const Clock::time_point asked = Clock::now();
  std::vector<Entry> entries = look_up(batch);
  const Clock::time_point expiry = expiry_of_miss(asked);
  uint64_t bytes = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!entries[i]) continue;
    bytes += entries[i]->size();
    cache.store(batch[i], *entries[i], Cache::Cost::kSlight);
    // A look-up that is waiting for this batch reads the local cache after a miss.
    if (cache.contains(batch[i])) entries[i] = nullptr;
  }
  lock.lock();
  for (size_t i = 0; i < batch.size(); ++i) queues.answers[batch[i]] = {Answer::State::kReady, entries[i], expiry};
  queues.announce_change();
  return bytes;
}

void RemoteClient::queue_upload(Entry entry) {
  Queues& queues = queues_.get();
  const Lock lock(queues.mutex);
  queues.uploads.push_back(std::move(entry));
}

void RemoteClient::upload_queued() {
  Queues& queues = queues_.get();
  Lock lock(queues.mutex);
  ++queues.uploading_threads;
  while (!queues.uploads.empty()) {
    const auto end = queues.uploads.begin() + static_cast<ptrdiff_t>(std::min(queues.uploads.size(), kBatchSize));
    const std::vector<Entry> batch(queues.uploads.begin(), end);
    queues.uploads.erase(queues.uploads.begin(), end);
    lock.unlock();
    try {
      store_.put(batch);
    } catch (const std::exception& error) {
      log_.debug("an upload failed: ", error.what());
    }
    lock.lock();
  }
  --queues.uploading_threads;
  queues.announce_change();
}

void RemoteClient::fill(const std::vector<Entry>& entries) {
  store_.open();
  upload_queued();
  Queues& queues = queues_.get();
  Lock lock(queues.mutex);
  while (queues.uploading_threads > 0) queues.wait_for_change();
  lock.unlock();

  for (size_t start = 0; start < entries.size() && store_.can_write(); start += kBatchSize) {
    const std::span batch = std::span(entries).subspan(start, std::min(kBatchSize, entries.size() - start));
    std::vector<CacheKey> keys;
    for (const Entry& entry : batch) keys.push_back(entry_key(*entry));
    const std::vector<std::optional<std::string>> found = store_.get(keys);
    std::vector<Entry> missing;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!found[i]) missing.push_back(batch[i]);
    }
    store_.put(missing);
  }
}

}  // namespace kpk
