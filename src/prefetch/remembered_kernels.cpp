#include "prefetch/remembered_kernels.hpp"

#include <algorithm>

namespace kpk {
namespace {

// Past this, the kernels that were first used longest ago are forgotten.
constexpr size_t kMostKernels = 2000;
// Programs look kernels up in bursts, and each burst is then one write.
constexpr std::chrono::milliseconds kSaveDelay{100};

}  // namespace

RememberedKernels::RememberedKernels(Store& store, const Log& log, std::string program)
    : store_(store), program_(std::move(program)), saving_({.delay = kSaveDelay}, log, [this] { save_or_retry(); }) {}

/// The program's own comes first.
std::array<CacheKey, 2> RememberedKernels::keys_of(const std::string& library) const {
  return {CacheKey::of({"usage", library, program_}), CacheKey::of({"usage", library})};
}

Profile RememberedKernels::read(CacheKey key) const {
  try {
    return parse_profile(store_.read_hint(key));
  } catch (const Error&) {
    return {};
  }
}

Profile RememberedKernels::recall(const std::string& library) const {
  const auto [own, shared] = keys_of(library);
  const Profile lines = read(own);
  return lines.empty() ? read(shared) : lines;
}

RememberedKernels::Record& RememberedKernels::record(CacheKey key) {
  const auto [found, is_new] = records_.try_emplace(key);
  for (const Selector& kernel : is_new ? read(key) : Profile()) found->second.known.insert(kernel.text());
  return found->second;
}

void RememberedKernels::add(const std::string& library, const Selector& kernel) {
  const Lock lock(mutex_);
  for (const CacheKey key : keys_of(library)) {
    Record& changes = record(key);
    if (!changes.known.insert(kernel.text()).second) continue;
    changes.added.push_back(kernel);
    saving_.trigger();
  }
}

void RememberedKernels::remove(const std::string& library, const Selector& kernel) {
  const Lock lock(mutex_);
  for (const CacheKey key : keys_of(library)) record(key).removed.insert(kernel.text());
  saving_.trigger();
}

bool RememberedKernels::add_held_up(const Selector& name) {
  Lock lock(mutex_);
  Record& changes = record(held_up_key());
  if (changes.known.insert(name.text()).second) changes.added.push_back(name);
  lock.unlock();
  save_or_retry();
  return std::ranges::count(recall_held_up(), name) > 0;
}

void RememberedKernels::save_or_retry() {
  try {
    save();
  } catch (const Error&) {
    saving_.trigger();
  }
}

void RememberedKernels::save() {
  const Lock lock(mutex_);
  for (auto& entry : records_) {
    Record& changes = entry.second;
    if (changes.added.empty() && changes.removed.empty()) continue;
    // Other processes may have changed the list since this one read it.
    store_.update_hint(entry.first, [&](const std::string& stored) { return with_changes(stored, changes); });
    changes.added.clear();
    changes.removed.clear();
  }
}

std::string RememberedKernels::with_changes(const std::string& stored, const Record& changes) {
  Profile all;
  try {
    all = parse_profile(stored);
  } catch (const Error&) {
    all.clear();
  }
  std::erase_if(all, [&](const Selector& kernel) { return changes.removed.contains(kernel.text()); });
  all.insert(all.end(), changes.added.begin(), changes.added.end());
  if (all.size() > kMostKernels) all.erase(all.begin(), all.end() - kMostKernels);
  return format_profile(all);
}

}  // namespace kpk
