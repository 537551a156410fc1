// One try at compiling a unit, beside the other processes of the host and the other replicas of the fleet. It is one
// call on the caller's thread. When that is made is the business of a Unit.
#pragma once

#include "compiler/worker.hpp"
#include "engine/host_slots.hpp"
#include "engine/recipe.hpp"
#include "store/store.hpp"

namespace kpk {

/// What the caller brings to one try at compiling a unit.
struct CompileTurn {
  Worker& worker;
  /// What the caller has been admitted with. The host's other processes may leave it fewer threads.
  Demand demand;
  Budget budget;
  Grant grant;
  bool trusts_cache = true;
  LeaseWait& lease_wait;

  const std::atomic<bool>& cancelled;
  std::atomic<int>& worker_id;
  /// Which may rise during a wait. Empty once nobody wants the unit.
  std::function<std::optional<Priority>()> priority;
  /// Called as the compile starts. Says whether it is to run at the lowest priority.
  std::function<bool()> on_start;
  std::function<bool()> must_pause;  ///< As in Supervision.
};

struct Produced {
  enum class Outcome {
    kCached,
    kCompiled,
    kLeasedElsewhere,  ///< Another process is compiling it. Try again soon.
    kUnwanted,
  };
  Outcome outcome;
  Entry entry;
};

/// Thread-safe.
class Producer {
 public:
  /// `worker_path` is the program for worker processes, or empty to compile on threads.
  Producer(Store& store, std::string worker_path, const Log& log);

  WorkerProgram& worker_program() { return worker_program_; }

  /// Waits for a slot on the host, takes the leases, compiles and stores, unless another process is doing so or has
  /// done.
  Produced compile(const Recipe& recipe, const CompileTurn& turn);

 private:
  Entry run_compiler(const Recipe& recipe, const CompileTurn& turn, const HostSlots::Slot& slot, Claim& claim);

  const Log log_;
  Store& store_;
  WorkerProgram worker_program_;
  WorkerProgram program_for_any_host_;  ///< After a crash, and for NVRTC, even a host that compiles on threads has one.
  HostSlots slots_;
};

}  // namespace kpk
