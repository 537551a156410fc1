// The ways to get a unit's cubin: the local cache and its seeds, the remote cache, and the compiler. Each is one call
// on the caller's thread. When and in what order they run is the business of a Job.
#pragma once

#include "compiler/worker.hpp"
#include "engine/host_slots.hpp"
#include "store/remote_lease.hpp"
#include "store/working_set.hpp"

namespace kpk {

/// One unit for one architecture.
struct UnitSpec {
  CacheKey key;
  const Compiler* compiler = nullptr;
  CompileOptions options;
  std::function<SharedBytes()> read_text;  ///< Called only if it has to be compiled.
  std::string module;
  bool may_compile = true;
  // For predictions.
  uint64_t bytes = 0;
  uint64_t instructions = 0;
  uint64_t data_bytes = 0;

  /// For a piece of a device link, which counts as a unit even with no kernel: "piece 3 of 217".
  std::string label;
  /// For a device link. It is called after a miss, and what the pieces compile to takes the place of read_text().
  std::function<std::vector<UnitSpec>()> list_pieces;
  double pieces_seconds = 0;
  /// Of local entries that serve as well.
  std::vector<CacheKey> other_keys;
  /// The identities of other compilers whose seeds serve.
  std::vector<std::string> other_compilers;

  /// "gemm<float> and 2 more in gemm.cu".
  std::string describe() const;
};

/// How long a unit has waited for others' leases. It lasts from one try to the next.
struct LeaseWait {
  HeartbeatMonitor local_holder;
  RemoteWait remote;
};

/// What the caller brings to one try at compiling a unit.
struct CompileTurn {
  Worker& worker;
  /// What the caller has been admitted with. The host's other processes may leave it fewer threads.
  Demand demand;
  Budget budget;
  unsigned spare_threads = 0;
  bool trusts_cache = true;
  LeaseWait& lease_wait;

  const std::atomic<bool>& cancelled;
  std::atomic<int>& worker_id;
  AllowFork allow_fork;
  /// Which may rise during a wait. Empty once nobody wants the unit.
  std::function<std::optional<Priority>()> priority;
  /// Called as the compile starts. Says whether it is to run at the lowest priority.
  std::function<bool()> on_start;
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
  Producer(const CacheOptions& cache, const RemoteOptions& remote, std::string worker_path, const Log& log);

  Cache& cache() { return cache_; }
  /// Null without a remote cache.
  RemoteClient* remote() { return remote_ ? &*remote_ : nullptr; }
  /// Null without a remote cache, or if no program is named.
  WorkingSet* working_set() { return working_set_ ? &*working_set_ : nullptr; }
  WorkerProgram& worker_program() { return worker_program_; }

  // Null for a miss.
  Entry read_local(CacheKey key);
  Entry read_remote(CacheKey key);

  /// Waits for a slot on the host, takes the leases, compiles and stores, unless another process is doing so or has
  /// done.
  Produced compile(const UnitSpec& unit, const CompileTurn& turn);

  /// Whether uploads, the working set or an eviction are waiting for do_upkeep().
  bool needs_upkeep();
  void do_upkeep();

 private:
  Entry keep_locally(CacheKey key, Entry entry, Cache::Cost cost = Cache::Cost::kCompile);
  Entry run_compiler(const UnitSpec& unit, const CompileTurn& turn, unsigned threads, Miss miss,
                     const std::function<void()>& heartbeat);

  const Log log_;
  Cache cache_;
  std::optional<RemoteClient> remote_;
  std::optional<WorkingSet> working_set_;
  std::atomic<bool> has_warned_of_lease_ = false;
  WorkerProgram worker_program_;
  WorkerProgram program_after_crash_;  ///< Also for a host that otherwise compiles on threads.
  HostSlots slots_;
};

}  // namespace kpk
