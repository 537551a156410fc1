#include "adapter/usage.hpp"

#include <algorithm>

namespace kpk::adapter {
namespace {

// Past this, the kernels that were first used longest ago are forgotten.
constexpr size_t kMostKernels = 2000;
// A server's worker processes often end by _exit or a signal, so the end of the process is too late for saving.
constexpr std::chrono::milliseconds kSaveInterval{100};

}  // namespace

/// The program's own comes first.
std::array<CacheKey, 2> Usage::keys_of(const std::string& library) const {
  return {CacheKey::of({"usage", library, program_}), CacheKey::of({"usage", library})};
}

Profile Usage::read(CacheKey key) const {
  try {
    const std::optional<std::string> entry = cache_.find(key);
    return entry ? parse_profile(decode_entry(*entry)) : Profile();
  } catch (const Error&) {
    return {};
  }
}

Profile Usage::recall(const std::string& library) const {
  const auto [own, shared] = keys_of(library);
  const Profile lines = read(own);
  return lines.empty() ? read(shared) : lines;
}

Usage::Record& Usage::record(CacheKey key) {
  const auto [found, is_new] = records_.try_emplace(key);
  for (const Selector& kernel : is_new ? read(key) : Profile()) found->second.known.insert(kernel.text());
  return found->second;
}

void Usage::add(const std::string& library, const Selector& kernel) {
  const Lock lock(mutex_);
  for (const CacheKey key : keys_of(library)) {
    Record& changes = record(key);
    if (changes.known.insert(kernel.text()).second) changes.added.push_back(kernel);
  }
  if (Clock::now() - saved_ >= kSaveInterval) write_changes();
}

void Usage::remove(const std::string& library, const Selector& kernel) {
  const Lock lock(mutex_);
  for (const CacheKey key : keys_of(library)) record(key).removed.insert(kernel.text());
}

bool Usage::add_held_up(const Selector& name) {
  const Lock lock(mutex_);
  Record& changes = record(held_up_key());
  if (changes.known.insert(name.text()).second) changes.added.push_back(name);
  write_changes();
  return std::ranges::count(recall_held_up(), name) > 0;
}

void Usage::save() {
  const Lock lock(mutex_);
  write_changes();
}

void Usage::write_changes() {
  for (auto& [key, changes] : records_) {
    if (changes.added.empty() && changes.removed.empty()) continue;
    Profile all = read(key);
    std::erase_if(all,
                  [&removed = changes.removed](const Selector& kernel) { return removed.contains(kernel.text()); });
    all.insert(all.end(), changes.added.begin(), changes.added.end());
    if (all.size() > kMostKernels) all.erase(all.begin(), all.end() - kMostKernels);
    cache_.store_hint(key, encode_entry(key, format_profile(all), {}));
    changes.added.clear();
    changes.removed.clear();
    saved_ = Clock::now();
  }
}

}  // namespace kpk::adapter
