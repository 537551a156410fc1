#include "adapter/handles.hpp"

namespace kpk::adapter {

Origin Handles::find(const void* handle) {
  const std::lock_guard lock(mutex_);
  const auto found = origins_.find(handle);
  return found == origins_.end() ? Origin() : found->second;
}

/// The guest may end with its last handle, and `garbage` puts that off until the lock is free.
void Handles::erase(const void* handle, std::vector<Origin>& garbage) {
  auto node = origins_.extract(handle);
  if (!node) return;
  const auto owner = by_guest_.find(garbage.emplace_back(std::move(node.mapped())).guest.get());
  owner->second.erase(handle);
  if (owner->second.empty()) by_guest_.erase(owner);
}

void Handles::set(const void* handle, Origin origin) {
  std::vector<Origin> garbage;
  const std::lock_guard lock(mutex_);
  const auto found = origins_.find(handle);
  if (found != origins_.end() && found->second.guest == origin.guest && found->second.context == origin.context &&
      found->second.kernel == origin.kernel) {
    return;
  }
  erase(handle, garbage);
  if (!origin.guest) return;
  by_guest_[origin.guest.get()].insert(handle);
  origins_.emplace(handle, std::move(origin));
}

std::vector<std::pair<CUkernel, Origin>> Handles::kernels_called(std::string_view compiled_name) {
  const size_t hash = std::hash<std::string_view>()(compiled_name);
  std::vector<std::pair<CUkernel, Origin>> kernels;
  const std::lock_guard lock(mutex_);
  for (const auto& [handle, origin] : origins_) {
    if (origin.compiled_name_hash == hash && origin.context == nullptr)
      kernels.emplace_back(static_cast<CUkernel>(const_cast<void*>(handle)), origin);
  }
  return kernels;
}

void Handles::forget(const Guest& guest) {
  std::vector<Origin> garbage;
  const std::lock_guard lock(mutex_);
  while (by_guest_.contains(&guest)) erase(*by_guest_[&guest].begin(), garbage);
}

void Handles::forget(CUcontext context) {
  std::vector<Origin> garbage;
  std::vector<const void*> dead;
  const std::lock_guard lock(mutex_);
  for (const auto& [handle, origin] : origins_) {
    if (context != nullptr && origin.context == context) dead.push_back(handle);
  }
  for (const void* handle : dead) erase(handle, garbage);
}

}  // namespace kpk::adapter
