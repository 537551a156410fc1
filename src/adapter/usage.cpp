#include "adapter/usage.hpp"

namespace kpk::adapter {
namespace {

// Past this, the kernels that were first used longest ago are forgotten.
constexpr size_t kMostKernels = 2000;
// Workers often end by _exit or a signal, so the end of the process is too late for saving.
constexpr std::chrono::milliseconds kSaveInterval{100};

CacheKey key_of(const std::string& library) { return CacheKey::of({"usage", library}); }

}  // namespace

Profile Usage::recall(const std::string& library) {
  try {
    const std::optional<std::string> entry = cache_.find(key_of(library));
    return entry ? parse_profile(decode_entry(*entry)) : Profile();
  } catch (const Error&) {
    return {};
  }
}

Usage::Record& Usage::record(const std::string& library) {
  const auto [found, is_new] = records_.try_emplace(library);
  for (const Selector& kernel : is_new ? recall(library) : Profile()) found->second.known.insert(kernel.text());
  return found->second;
}

void Usage::add(const std::string& library, const Selector& kernel) {
  const Lock lock(mutex_);
  Record& changes = record(library);
  if (changes.known.insert(kernel.text()).second) changes.added.push_back(kernel);
  if (Clock::now() - saved_ >= kSaveInterval) write_changes();
}

void Usage::remove(const std::string& library, const Selector& kernel) {
  const Lock lock(mutex_);
  record(library).removed.insert(kernel.text());
}

void Usage::save() {
  const Lock lock(mutex_);
  write_changes();
}

void Usage::write_changes() {
  for (auto& [library, changes] : records_) {
    if (changes.added.empty() && changes.removed.empty()) continue;
    Profile all = recall(library);
    std::erase_if(all,
                  [&removed = changes.removed](const Selector& kernel) { return removed.contains(kernel.text()); });
    all.insert(all.end(), changes.added.begin(), changes.added.end());
    if (all.size() > kMostKernels) all.erase(all.begin(), all.end() - kMostKernels);
    cache_.store_hint(key_of(library), encode_entry(key_of(library), format_profile(all), {}));
    changes.added.clear();
    changes.removed.clear();
    saved_ = Clock::now();
  }
}

}  // namespace kpk::adapter
