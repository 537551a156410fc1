#pragma once

#include "engine/admission.hpp"
#include "os/mutex.hpp"
#include "store/lease.hpp"

namespace kpk {

/// One budget for all the processes of a host or container that share a cache. Each CPU and each MiB is a byte of
/// a lock file, so a process that dies gives its slots back. Thread-safe.
class HostSlots {
 public:
  /// The CPUs and memory for one compile. Given back on destruction.
  struct Slot {
    unsigned threads = 0;             ///< 0 if the caller must wait.
    std::unique_ptr<LockFile> locks;  ///< Null if the slot was granted without any.
  };

  /// Never blocks. If the holders have all stopped, or locks do not work, it grants what is asked for.
  /// `has_cpu` is for a compile that takes over the CPU of another in this process.
  Slot try_take(const std::string& folder, Access access, const Demand& demand, const Budget& budget,
                bool has_cpu = false);

 private:
  Mutex mutex_;
  std::string file_name_ KPK_GUARDED_BY(mutex_);
  std::vector<unsigned> cpus_ KPK_GUARDED_BY(mutex_);
  HeartbeatMonitor monitor_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
