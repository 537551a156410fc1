#include "adapter/handles.hpp"

namespace kpk::adapter {

HandleRecord Handles::find(const void* handle) {
  const Lock lock(mutex_);
  const auto found = records_.find(handle);
  return found == records_.end() ? HandleRecord() : found->second;
}

/// A tracked module may be destroyed with its last record. The caller's `erased` puts that off until the lock is free.
void Handles::erase(const void* handle, std::vector<HandleRecord>& erased) {
  auto node = records_.extract(handle);
  if (!node) return;
  const auto owner = by_owner_.find(erased.emplace_back(std::move(node.mapped())).owner.get());
  owner->second.erase(handle);
  if (owner->second.empty()) by_owner_.erase(owner);
}

void Handles::set(const void* handle, HandleRecord record) {
  std::vector<HandleRecord> erased;
  const Lock lock(mutex_);
  const auto found = records_.find(handle);
  if (found != records_.end() && found->second.owner == record.owner && found->second.context == record.context &&
      found->second.kernel == record.kernel) {
    return;
  }
  erase(handle, erased);
  if (!record.owner) return;
  by_owner_[record.owner.get()].insert(handle);
  records_.emplace(handle, std::move(record));
}

std::vector<std::pair<CUkernel, HandleRecord>> Handles::kernels_called(std::string_view compiled_name) {
  const size_t hash = std::hash<std::string_view>()(compiled_name);
  std::vector<std::pair<CUkernel, HandleRecord>> kernels;
  const Lock lock(mutex_);
  for (const auto& [handle, record] : records_) {
    if (record.compiled_name_hash == hash && record.context == nullptr)
      kernels.emplace_back(static_cast<CUkernel>(const_cast<void*>(handle)), record);
  }
  return kernels;
}

void Handles::forget(const TrackedModule& tracked) {
  std::vector<HandleRecord> erased;
  const Lock lock(mutex_);
  while (by_owner_.contains(&tracked)) erase(*by_owner_[&tracked].begin(), erased);
}

void Handles::forget(CUcontext context) {
  std::vector<HandleRecord> erased;
  std::vector<const void*> dead;
  Lock lock(mutex_);
  for (const auto& [handle, record] : records_) {
    if (context != nullptr && record.context == context) dead.push_back(handle);
  }
  for (const void* handle : dead) erase(handle, erased);
  lock.unlock();
  std::set<TrackedModule*> owners;
  for (const HandleRecord& record : erased) {
    if (!owners.insert(record.owner.get()).second) continue;
    if (record.owner->deferred) record.owner->deferred->forget(context);
    std::vector<TrackedModule*> parts{record.owner.get()};
    for (const auto& entry : record.owner->parts) parts.push_back(entry.second.get());
    for (TrackedModule* const part : parts) {
      if (part->served && part->served->data_modules() != nullptr) part->served->data_modules()->forget(context);
    }
  }
}

}  // namespace kpk::adapter
