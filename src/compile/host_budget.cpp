#include "compile/host_budget.hpp"

#include <algorithm>

#include "support/resources.hpp"

namespace kpk {
namespace {

// The file has a plane of CPUs for each priority, and then the memory.
constexpr uint64_t kPlaneSize = 1 << 14;
constexpr uint64_t kMemoryStart = kPriorityCount * kPlaneSize;
// For a budget of more workers than there are CPUs.
constexpr uint64_t kFirstSpareCpu = kPlaneSize / 2;
constexpr uint64_t kMostMebibytes = 1 << 30;

using Outcome = LockFile::Outcome;

/// As in one process, lesser work does not keep a task from a CPU.
Outcome take_cpu(LockFile& file, uint64_t cpu, Priority priority) {
  const auto plane = static_cast<uint64_t>(priority);
  for (uint64_t higher = 0; higher < plane; ++higher) {
    if (file.end_of_lock_in(higher * kPlaneSize + cpu, 1)) return Outcome::kBusy;
  }
  return file.try_lock(plane * kPlaneSize + cpu, 1);
}

/// As in one process, the last quarter is kept for demand, and what can never fit runs alone.
Outcome take_memory(LockFile& file, const Task& task, Priority priority) {
  const uint64_t all = std::clamp<uint64_t>(task.budget.memory / kMiB, 4, kMostMebibytes);
  const uint64_t reserve = all / 4;
  const uint64_t room = priority == Priority::kDemand ? all : all - reserve;
  const uint64_t needed = task.memory / kMiB + 1;
  if (needed > room && priority == Priority::kDemand) return file.try_lock(kMemoryStart + all - reserve, reserve);
  const uint64_t size = std::min(needed, room);
  for (uint64_t start = kMemoryStart; start + size <= kMemoryStart + room;) {
    if (const Outcome outcome = file.try_lock(start, size); outcome != Outcome::kBusy) return outcome;
    start = std::max(start + 1, file.end_of_lock_in(start, size).value_or(0));
  }
  return Outcome::kBusy;
}

}  // namespace

HostBudget::Share HostBudget::try_take(const std::string& folder, Access access, const Task& task, Priority priority) {
  if (folder.empty()) return {task.threads};
  const std::lock_guard lock(mutex_);
  if (file_name_.empty()) {
    file_name_ = cat("host-", hash128(host_identity()).hex(), ".lock");
    cpus_ = allowed_cpus();
  }
  Share share{0, LockFile::open(cat(folder, '/', file_name_), access)};
  Outcome outcome = share.locks ? Outcome::kBusy : Outcome::kBroken;
  // Ranks that are pinned to different CPUs do not compete for them.
  for (size_t i = 0; i < task.budget.jobs && share.threads < task.threads && outcome != Outcome::kBroken; ++i) {
    outcome = take_cpu(*share.locks, i < cpus_.size() ? cpus_[i] : kFirstSpareCpu + i, priority);
    if (outcome == Outcome::kLocked) ++share.threads;
  }
  if (share.threads > 0) outcome = take_memory(*share.locks, task, priority);
  if (outcome == Outcome::kLocked) {
    share.locks->heartbeat();
    return share;
  }
  return {outcome == Outcome::kBroken || monitor_.has_gone_silent(share.locks->last_heartbeat()) ? task.threads : 0};
}

Pulse::Pulse(std::function<void()> heartbeat)
    : thread_("kpack-pulse", [this, heartbeat = std::move(heartbeat)] {
        std::unique_lock lock(mutex_);
        while (!ending_.wait_for(lock, kHeartbeatInterval, [&] { return is_ending_; })) heartbeat();
      }) {}

Pulse::~Pulse() {
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  ending_.notify_one();
}

}  // namespace kpk
