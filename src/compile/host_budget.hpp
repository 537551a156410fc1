#pragma once

#include <mutex>

#include "cache/lease.hpp"
#include "compile/pool.hpp"

namespace kpk {

/// One budget for all the processes of a host or container that share a cache. Each CPU and each MiB is a byte of
/// a lock file, so a process that dies gives its share back. Thread-safe.
class HostBudget {
 public:
  /// Given back on destruction.
  struct Share {
    unsigned threads = 0;  ///< 0 if the caller must wait.
    std::unique_ptr<LockFile> locks;
  };

  /// Never blocks. If the holders have all stopped, or locks do not work, it grants what the task asks for.
  Share try_take(const std::string& folder, Access access, const Task& task, Priority priority);

 private:
  std::mutex mutex_;
  std::string file_name_;
  std::vector<unsigned> cpus_;
  HeartbeatMonitor monitor_;
};

/// Calls `heartbeat` regularly, on a thread of its own, for as long as it lives.
class Pulse {
 public:
  explicit Pulse(std::function<void()> heartbeat);
  ~Pulse();
  Pulse(const Pulse&) = delete;
  Pulse& operator=(const Pulse&) = delete;

 private:
  std::mutex mutex_;
  std::condition_variable ending_;
  bool is_ending_ = false;
  Thread thread_;
};

}  // namespace kpk
