#include "store/eviction.hpp"

#include <algorithm>
#include <random>

#include "os/fork_gate.hpp"
#include "store/lease.hpp"

namespace kpk {
namespace {

constexpr size_t kSampleSize = 1000;

/// An eviction can take long, and holds nothing between two files.
void let_fork_pass() {
  allow_fork([] {});
}

/// Seconds of compiling for each byte, discounted by how long it has gone unused.
double worth_of(const EntryFile& entry) {
  // These keep an entry that was quick, or used a moment ago, from counting as nothing or as everything.
  constexpr double kLeastCost = 0.01;
  constexpr double kLeastIdle = 3600;
  let_fork_pass();
  try {
    const double cost = entry_cost(read_start(entry.path, kEntryHeadSize)).count();
    return (cost + kLeastCost) / static_cast<double>(entry.size) /
           (static_cast<double>(entry.idle_seconds) + kLeastIdle);
  } catch (const Error&) {
    return 0;
  }
}

/// Says whether the entries were far enough out of order for the next ones to need a look too.
bool trim_entries(std::vector<EntryFile> entries, uint64_t max_size, uint64_t max_age, Evicted& evicted) {
  const auto remove = [&](const EntryFile& entry) {
    let_fork_pass();
    if (!remove_file(entry.path)) return;
    ++evicted.entries;
    evicted.bytes += entry.size;
  };
  const size_t expired = std::erase_if(entries, [&](const EntryFile& entry) {
    const bool is_expired = static_cast<uint64_t>(entry.idle_seconds) > max_age;
    if (is_expired) remove(entry);
    return is_expired;
  });
  uint64_t total = 0;
  for (const EntryFile& entry : entries) total += entry.size;
  if (total <= max_size) return expired > entries.size();

  std::vector<std::pair<double, const EntryFile*>> ranked;
  for (const EntryFile& entry : entries) ranked.emplace_back(worth_of(entry), &entry);
  std::ranges::sort(ranked);
  // Stopping a tenth short of the limit saves doing this again at each of the next stores.
  for (size_t i = 0; total > max_size - max_size / 10; ++i) {
    remove(*ranked[i].second);
    total -= ranked[i].second->size;
  }
  return true;
}

}  // namespace

Evicted evict(DiskStore& store, uint64_t max_size, uint64_t max_age, Sweep sweep) {
  Evicted evicted;
  if (!store.is_trusted()) return evicted;
  remove_abandoned_locks(store.state_folder());
  const size_t first = std::random_device()();
  for (size_t visited = 0; visited < DiskStore::kShards;) {
    std::vector<EntryFile> entries;
    size_t shards = 0;
    for (; visited < DiskStore::kShards && (sweep == Sweep::kAll || entries.size() < kSampleSize);
         ++shards, ++visited) {
      let_fork_pass();
      std::ranges::move(store.list((first + visited) % DiskStore::kShards), std::back_inserter(entries));
    }
    const uint64_t share = shards == DiskStore::kShards ? max_size : max_size / DiskStore::kShards * shards;
    if (!trim_entries(std::move(entries), share, max_age, evicted)) break;
  }
  return evicted;
}

}  // namespace kpk
