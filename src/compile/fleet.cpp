#include "compile/fleet.hpp"

#include <algorithm>
#include <utility>

#include "cache/lease.hpp"

namespace kpk {
namespace {

// HTTP/1.1 takes a connection for each.
constexpr size_t kBatchSize = 32;

Fleet::Entry share(std::optional<std::string> entry) {
  return entry ? std::make_shared<const std::string>(std::move(*entry)) : nullptr;
}

}  // namespace

RemoteStore& Fleet::store() {
  std::call_once(opening_, [&] { store_.emplace(options_, log_); });
  return *store_;
}

void Fleet::expect(CacheKey key) {
  const std::lock_guard lock(mutex_);
  expected_.push_back(key);
}

Fleet::Entry Fleet::fetch(CacheKey key, Cache& cache) {
  std::unique_lock lock(mutex_);
  if (answers_.try_emplace(key).second) {
    std::vector<CacheKey> batch{key};
    for (; !expected_.empty() && batch.size() < kBatchSize; expected_.pop_front()) {
      if (answers_.try_emplace(expected_.front()).second) batch.push_back(expected_.front());
    }
    lock.unlock();
    std::vector<std::optional<std::string>> entries;
    try {
      const auto local =
          std::ranges::stable_partition(batch, [&](CacheKey other) { return other == key || !cache.contains(other); });
      entries = store().get({batch.begin(), local.begin()});
    } catch (const std::exception& error) {
      log_.debug("a look-up in the remote cache failed: ", error.what());  // The others still need an answer.
    }
    lock.lock();
    for (size_t i = 0; i < batch.size(); ++i)
      answers_[batch[i]] = i < entries.size() ? share(std::move(entries[i])) : nullptr;
    changed_.notify_all();
  }
  std::optional<Entry>& answer = answers_[key];
  changed_.wait(lock, [&] { return answer.has_value(); });
  // The mark stays, so that the key joins no later batch.
  return std::exchange(*answer, nullptr);
}

Fleet::Claim::Claim(Fleet* fleet, CacheKey key, bool is_urgent) : fleet_(fleet) {
  if (fleet == nullptr || !fleet->store().has_leases()) return;
  RemoteStore& store = fleet->store();
  // As between a host's processes, urgent work is not left behind a worker of low priority.
  const std::string urgent = key.hash.hex() + ":lease";
  const std::string own = is_urgent ? urgent : urgent + "-background";
  is_taken_ = (!is_urgent && !store.lease(urgent, {})) || !store.lease(own, kSilenceLimit);
  if (!is_taken_) lease_ = own;
  // Second, since a holder uploads before it lets go.
  if (store.has_leases()) entry_ = share(std::move(store.get({&key, 1})[0]));
}

Fleet::Claim::~Claim() {
  if (!lease_.empty()) fleet_->store().renew(lease_, {});
}

void Fleet::Claim::heartbeat() const {
  if (!lease_.empty()) fleet_->store().renew(lease_, kSilenceLimit);
}

void Fleet::Claim::upload(Entry entry) {
  if (fleet_ == nullptr || !fleet_->store().can_write()) return;
  fleet_->enqueue(std::move(entry));
  lease_.clear();  // It is left to expire: whoever finds it taken looks for the entry too.
}

void Fleet::enqueue(Entry entry) {
  {
    const std::lock_guard lock(mutex_);
    uploads_.push_back(std::move(entry));
    if (std::exchange(is_upload_queued_, true)) return;
  }
  // Other replicas may be waiting for it, and it needs no core.
  const auto task = std::make_shared<Task>();
  task->run = [self = shared_from_this()](Task& /*running*/) { self->upload_all(); };
  task->priority = Priority::kDemand;
  task->quick = true;
  task->only_waits = true;
  task->budget.jobs = UINT32_MAX;
  Pool::Lock lock = Pool::get().lock();
  Pool::get().submit(lock, task);
}

void Fleet::upload_all() {
  std::unique_lock lock(mutex_);
  for (++uploading_; !uploads_.empty(); lock.lock()) {
    const auto end = uploads_.begin() + static_cast<ptrdiff_t>(std::min(uploads_.size(), kBatchSize));
    const std::vector<Entry> batch(uploads_.begin(), end);
    uploads_.erase(uploads_.begin(), end);
    lock.unlock();
    try {
      store().put(batch);
    } catch (const std::exception& error) {
      log_.debug("an upload failed: ", error.what());
    }
  }
  --uploading_;
  is_upload_queued_ = false;
  changed_.notify_all();
}

void Fleet::flush() {
  upload_all();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return uploading_ == 0; });
}

void Fleet::fill(const std::vector<Entry>& entries) {
  flush();
  for (size_t start = 0; start < entries.size() && store().can_write(); start += kBatchSize) {
    const std::span batch = std::span(entries).subspan(start, std::min(kBatchSize, entries.size() - start));
    std::vector<CacheKey> keys;
    for (const Entry& entry : batch) keys.push_back(entry_key(*entry));
    const std::vector<std::optional<std::string>> found = store().get(keys);
    std::vector<Entry> missing;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!found[i]) missing.push_back(batch[i]);
    }
    store().put(missing);
  }
}

}  // namespace kpk
