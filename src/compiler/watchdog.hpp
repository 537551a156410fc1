// How a compile in another process is watched, and how its death is reported.
#pragma once

#include "compiler/compiler.hpp"
#include "compiler/supervision.hpp"
#include "os/child_process.hpp"

namespace kpk {

/// A Channel::Wait that throws once there is no point in waiting for the process.
class Watchdog {
 public:
  Watchdog(const ChildProcess& worker, const CompileInput& input, const Supervision& supervision);
  ~Watchdog() { set_paused(false); }
  Watchdog(const Watchdog&) = default;
  Watchdog& operator=(const Watchdog&) = delete;

  void operator()(const std::function<void()>& block);

 private:
  void look();
  void set_paused(bool is_paused);

  const ChildProcess& worker_;
  const std::atomic<bool>* cancelled_;
  const Supervision& supervision_;
  Seconds start_;
  Seconds most_cpu_time_;  ///< Some hundred times what the slowest real kernels take for their size.
  Seconds last_{};
  unsigned ticks_ = 0;
  unsigned idle_looks_ = 0;
  bool is_paused_ = false;
};

/// For a process that has gone without an answer.
[[noreturn]] void fail_for_death(ChildProcess& worker);

}  // namespace kpk
