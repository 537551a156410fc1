#include "compiler/link_contexts.hpp"

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "os/event.hpp"

namespace kpk {
namespace {

using References = std::vector<std::unique_ptr<PrimaryContext>>;

struct Links {
  std::atomic<int> preferred = -1;

  Mutex mutex;
  Event changed;
  unsigned running KPK_GUARDED_BY(mutex) = 0;
  unsigned holds KPK_GUARDED_BY(mutex) = 0;
  /// Making a context takes longer than most compiles, so these last from one to the next.
  References made KPK_GUARDED_BY(mutex);
};

Links& links() {
  static auto* const state = new Links;  // Static destructors may still compile.
  return *state;
}

int choose_device(Arch target, int preferred) {
  std::vector<Device> devices = all_devices();
  std::erase_if(devices, [&](const Device& device) { return device.arch.number != target.number; });
  if (devices.empty()) {
    fail(ErrorKind::kNoDevice, "the driver compiles only for this machine's GPUs, and none is ", target.sm_name(),
         ". Run this on such a GPU, or build kpack with a toolkit that knows it.");
  }
  return std::ranges::max(devices, {},
                          [&](const Device& device) {
                            return std::pair(active_primary_context(device.ordinal) != nullptr,
                                             device.ordinal == preferred);
                          })
      .ordinal;
}

}  // namespace

LinkContext::LinkContext(Arch target, std::optional<int> preferred) {
  Links& all = links();
  if (preferred) all.preferred = *preferred;
  Lock lock(all.mutex);
  all.changed.wait(all.mutex, [&]() KPK_REQUIRES(all.mutex) { return all.holds == 0; });
  ++all.running;
  lock.unlock();
  try {
    const int ordinal = choose_device(target, all.preferred);
    auto made = active_primary_context(ordinal) == nullptr ? std::make_unique<PrimaryContext>(ordinal) : nullptr;
    current_.emplace(reference_.emplace(ordinal).get());
    const Lock again(all.mutex);
    if (made) all.made.push_back(std::move(made));
  } catch (...) {
    leave();
    throw;
  }
}

LinkContext::~LinkContext() { leave(); }

void LinkContext::leave() {
  current_.reset();
  reference_.reset();
  Links& all = links();
  const Lock lock(all.mutex);
  --all.running;
  all.changed.notify_all();
}

void release_link_contexts() {
  References released;  // They are destroyed once the lock is free.
  Links& all = links();
  const Lock lock(all.mutex);
  released.swap(all.made);
}

ScopedNoLinks::ScopedNoLinks() {
  Links& all = links();
  Lock lock(all.mutex);
  ++all.holds;
  all.changed.wait(all.mutex, [&]() KPK_REQUIRES(all.mutex) { return all.running == 0; });
  lock.unlock();
  release_link_contexts();
}

ScopedNoLinks::~ScopedNoLinks() {
  Links& all = links();
  const Lock lock(all.mutex);
  --all.holds;
  all.changed.notify_all();
}

}  // namespace kpk
