#include "engine/host_slots.hpp"

#include <algorithm>

#include "os/resources.hpp"

namespace kpk {
namespace {

// The file has a range of bytes for each priority, with a byte for each CPU. The bytes for the memory follow.
constexpr uint64_t kPlaneSize = 1 << 14;
constexpr uint64_t kMemoryStart = kPriorityCount * kPlaneSize;
// For a budget of more workers than there are CPUs.
constexpr uint64_t kFirstSpareCpu = kPlaneSize / 2;
constexpr uint64_t kMostMebibytes = 1 << 30;

using Outcome = LockFile::Outcome;

/// As in admit(), only work of the same or a higher priority counts against a CPU.
Outcome take_cpu(LockFile& file, uint64_t cpu, Priority priority) {
  const auto plane = static_cast<uint64_t>(priority);
  for (uint64_t higher = 0; higher < plane; ++higher) {
    if (file.end_of_lock_in(higher * kPlaneSize + cpu, 1)) return Outcome::kBusy;
  }
  return file.try_lock(plane * kPlaneSize + cpu, 1);
}

/// As in admit(), the last quarter is kept for demand, and what can never fit runs alone.
Outcome take_memory(LockFile& file, const Demand& demand, const Budget& budget) {
  const Priority priority = demand.priority;
  const uint64_t all = std::clamp<uint64_t>(budget.memory / kMiB, 4, kMostMebibytes);
  const uint64_t reserve = all / 4;
  const uint64_t room = priority == Priority::kDemand ? all : all - reserve;
  const uint64_t needed = demand.memory / kMiB + 1;
  if (needed > room && priority == Priority::kDemand) return file.try_lock(kMemoryStart + all - reserve, reserve);
  const uint64_t size = std::min(needed, room);
  for (uint64_t start = kMemoryStart; start + size <= kMemoryStart + room;) {
    if (const Outcome outcome = file.try_lock(start, size); outcome != Outcome::kBusy) return outcome;
    start = std::max(start + 1, file.end_of_lock_in(start, size).value_or(0));
  }
  return Outcome::kBusy;
}

}  // namespace

HostSlots::Slot HostSlots::try_take(const std::string& folder, Access access, const Demand& demand,
                                    const Budget& budget, bool has_cpu) {
  if (folder.empty()) return {demand.threads};
  const Lock lock(mutex_);
  if (file_name_.empty()) {
    file_name_ = cat("host-", hash128(host_identity()).hex(), ".lock");
    cpus_ = allowed_cpus();
  }
  Slot slot{0, LockFile::open(cat(folder, '/', file_name_), access)};
  Outcome outcome = slot.locks ? Outcome::kBusy : Outcome::kBroken;
  if (has_cpu && slot.locks) slot.threads = demand.threads;
  // Ranks that are pinned to different CPUs do not compete for them.
  for (size_t i = 0; i < budget.jobs && slot.threads < demand.threads && outcome != Outcome::kBroken; ++i) {
    outcome = take_cpu(*slot.locks, i < cpus_.size() ? cpus_[i] : kFirstSpareCpu + i, demand.priority);
    if (outcome == Outcome::kLocked) ++slot.threads;
  }
  if (slot.threads > 0) outcome = take_memory(*slot.locks, demand, budget);
  if (outcome == Outcome::kLocked) {
    slot.locks->heartbeat();
    return slot;
  }
  return {outcome == Outcome::kBroken || monitor_.has_gone_silent(slot.locks->last_heartbeat()) ? demand.threads : 0};
}

}  // namespace kpk
