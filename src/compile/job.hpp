#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cache/cache.hpp"
#include "compile/compiler.hpp"
#include "compile/fleet.hpp"
#include "compile/host_budget.hpp"
#include "compile/pool.hpp"
#include "compile/tracker.hpp"
#include "compile/worker_process.hpp"

namespace kpk {

/// What the jobs of one loader share.
struct JobContext {
  /// `worker_path` is the program for worker processes, or empty to compile on threads.
  JobContext(const CacheOptions& cache_options, Budget limits, Log logger, std::string worker_path = {})
      : log(std::move(logger)),
        cache(cache_options, log),
        budget(limits),
        worker_program(std::move(worker_path)),
        tracker(Tracker::Scope::kOpen, limits.jobs) {}

  Log log;
  Cache cache;
  Budget budget;
  WorkerProgram worker_program;
  HostBudget host_budget;
  std::shared_ptr<Fleet> fleet;  ///< Null without a remote cache.
  Tracker tracker;
};

/// Gets one unit's cubin for one architecture: from the cache, or else from the compiler on the Pool. It
/// runs at the highest priority at which anybody wants it, and not at all while nobody does. Thread-safe.
class Job : public std::enable_shared_from_this<Job> {
 public:
  struct Spec {
    CacheKey key;
    CompileOptions options;
    std::function<SharedBytes()> read_text;  ///< Called on a worker.
    std::string module;
    uint64_t bytes = 0;
    uint64_t instructions = 0;
    uint64_t data_bytes = 0;
  };

  /// What happens to a running compile that nobody wants any more.
  enum class Unwanted { kFinish, kStop };

  Job(std::shared_ptr<JobContext> context, Spec spec);

  /// Each want() is undone by one unwant() with the same priority.
  void want(Pool::Lock& lock, Priority priority);
  void unwant(Pool::Lock& lock, Priority priority, Unwanted running);
  /// From now on it does not give way to a busy program, even in the background.
  void expect_use(Pool::Lock& /*lock*/) { is_expected_ = true; }

  /// The cubin. Reads the cache on the calling thread, so that a hit starts no worker. Throws the unit's error.
  std::string wait();

  /// Whether wait() would return at once. If not, the job jumps the queue.
  bool poll();

  /// For when the driver refuses the cubin. If that came from the cache, says so and compiles it afresh at
  /// the next wait().
  bool distrust_cache();

  /// Whether no compile would be needed, by a quick look or by checking the whole entry.
  bool seems_available();
  bool is_available();
  bool came_from_cache();
  /// Null until it has finished.
  Fleet::Entry entry();
  /// Whether it is queued or compiling.
  bool is_under_way();

  /// Ends all work for good. The job's text must stay readable until it is idle.
  void close(Pool::Lock& lock);
  bool is_idle(Pool::Lock& /*lock*/) const { return attempts_.empty(); }

  const std::shared_ptr<UnitStatus>& status() const { return status_; }

 private:
  using State = UnitStatus::State;

  std::optional<Priority> wanted() const;
  void reschedule(Pool::Lock& lock);
  bool is_covered(Pool::Lock& lock, Priority priority);
  void submit(Pool::Lock& lock, Priority priority);
  void run(Task& task);
  bool read_cache();
  HostBudget::Share wait_for_share(Task& task, const std::string& lock_folder);
  void take_turn(Task& task);
  Fleet::Entry compile(Task& task, unsigned threads);
  std::string run_compiler(Task& task, std::string_view text, unsigned threads);
  void look_up();
  bool accept(const Fleet::Entry& entry);
  bool accept_remote(const Fleet::Entry& entry);
  void mark_needed(Pool::Lock& lock, Priority priority);
  void finish(Pool::Lock& lock, State state, std::shared_ptr<const std::string> entry, std::optional<Error> error);
  std::string describe() const;

  const std::shared_ptr<JobContext> context_;
  const Spec spec_;
  std::atomic<bool> cache_distrusted_ = false;

  // Guarded by the Pool's lock.
  const std::shared_ptr<UnitStatus> status_;
  std::array<unsigned, kPriorityCount> wants_{};
  std::vector<std::shared_ptr<Task>> attempts_;
  /// Compressed, and kept so that nothing depends on reading the cache again.
  std::shared_ptr<const std::string> entry_;
  uint64_t order_ = 0;
  unsigned compiling_ = 0;  ///< Attempts that are inside the compiler.
  Miss miss_ = Miss::kAbsent;
  /// While another process has the lease: when to look again, and its signs of life.
  Clock::time_point retry_at_;
  HeartbeatMonitor monitor_;
  bool missed_cache_ = false;
  bool missed_remote_ = false;
  bool is_expected_ = false;
  bool polled_ = false;
  bool closed_ = false;
};

/// Wants jobs for as long as it lives. Those that are compiling by then are left to finish. Not thread-safe.
class Wants {
 public:
  enum class Use { kSoon, kLater };

  explicit Wants(Use use = Use::kSoon) : use_(use) {}
  ~Wants();
  Wants(const Wants&) = delete;
  Wants& operator=(const Wants&) = delete;

  void add(std::shared_ptr<Job> job, Priority priority);

 private:
  Use use_;
  std::vector<std::pair<std::shared_ptr<Job>, Priority>> wanted_;
};

}  // namespace kpk
