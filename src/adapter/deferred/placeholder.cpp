#include "adapter/deferred/placeholder.hpp"

#include <cstdlib>
#include <vector>

#include "base/error.hpp"
#include "os/mutex.hpp"

namespace kpk::adapter {
namespace {

constexpr size_t kMostHandles = size_t{1} << 20;
constexpr size_t kHandleSpacing = 16;
constexpr size_t kZerosAfterLast = 1 << 16;

/// Pages are given to it only as they are used.
struct HandleSpace {
  char zeros[kMostHandles * kHandleSpacing + kZerosAfterLast];
  Placeholder* placeholders[kMostHandles];
};

std::atomic<HandleSpace*> handle_space = nullptr;
Mutex handle_space_mutex;
size_t next_index KPK_GUARDED_BY(handle_space_mutex) = 0;

std::atomic_ref<Placeholder*> place_at(HandleSpace& space, size_t index) {
  return std::atomic_ref(space.placeholders[index]);
}

/// It goes round the whole space before it takes a handle again, so that a stale one stays invalid for long.
void* take_handle(Placeholder* placeholder) {
  const Lock lock(handle_space_mutex);
  if (handle_space == nullptr) handle_space = static_cast<HandleSpace*>(std::calloc(1, sizeof(HandleSpace)));
  HandleSpace* const space = handle_space;
  for (size_t tries = 0; space != nullptr && tries < kMostHandles; ++tries) {
    const size_t index = next_index++ % kMostHandles;
    if (place_at(*space, index) != nullptr) continue;
    place_at(*space, index) = placeholder;
    return &space->zeros[index * kHandleSpacing];
  }
  fail(ErrorKind::kOutOfMemory, "there is no room for another deferred handle");
}

size_t index_of_handle(const HandleSpace* space, const void* handle) {
  return (reinterpret_cast<uintptr_t>(handle) - reinterpret_cast<uintptr_t>(space)) / kHandleSpacing;
}

}  // namespace

Placeholder::Placeholder(DeferredKernel& owner) : kernel(owner), handle(take_handle(this)) {}

Placeholder::~Placeholder() { place_at(*handle_space, index_of_handle(handle_space, handle)) = nullptr; }

Placeholder* Placeholder::of(const void* handle) {
  HandleSpace* const space = handle_space;
  const size_t index = index_of_handle(space, handle);
  return space != nullptr && index < kMostHandles ? place_at(*space, index).load() : nullptr;
}

}  // namespace kpk::adapter
