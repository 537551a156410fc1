#pragma once

#include <atomic>
#include <functional>

#include "base/quantity.hpp"
#include "os/fork_gate.hpp"

namespace kpk {

/// How a thread has a compile run elsewhere, and what it does while it waits.
struct Supervision {
  bool is_low_priority = false;
  /// If given, it holds the ID of the thread or process for as long as that has this compile, and otherwise 0.
  std::atomic<int>* worker_id = nullptr;
  uint64_t peak_bytes = 0;              ///< What the compile may take.
  uint64_t bytes_to_keep = kUnlimited;  ///< What a thread's heap may keep of that for its next compile.
  /// Called several times a second.
  std::function<void()> on_tick = [] {};
  /// Asked as often. A compile in another process stands still for as long as this is true.
  std::function<bool()> must_pause = [] { return false; };
  /// Called if the compiler is about to run in this process, where a crash is the host's. It may throw.
  std::function<void()> before_compile_in_host = [] {};
  ForkGate allow_fork = [](const std::function<void()>& block) { block(); };

  void announce(int id) const {
    if (worker_id != nullptr) *worker_id = id;
  }
};

}  // namespace kpk
