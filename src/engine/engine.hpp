// The engine turns recipes into code: from a cache if it can, and otherwise by a compiler, on every core, with what
// somebody waits for first.
//
// There is one way to ask. request() gives a Ticket, which is the want: a unit is worked on while any ticket wants it,
// at the highest of their priorities. A look-up that blocks, one that polls, a profile and a guess differ only in their
// priority, their intent, and how long they wait on the ticket.
//
// A thread that waits for a unit may be inside dlopen, holding the dynamic linker's lock. So whatever needs that lock,
// such as opening the remote plug-in or the driver's compiler, is never done on an executor. The engine calls it
// *preparing*, and does it itself after a miss, on the application's thread that requests the unit.
//
// All its state is under one mutex, which nothing outside this folder names. Callers see copies.
#pragma once

#include "compiler/worker_process.hpp"
#include "engine/ticket.hpp"
#include "progress/tracker.hpp"
#include "store/store.hpp"

namespace kpk {

struct Core;

/// Something that an executor does besides units, such as a scan.
struct Work {
  std::function<void()> run;    ///< An exception costs a warning.
  const void* owner = nullptr;  ///< As in Recipe.
  uint64_t memory = 0;          ///< What it may take of the compiles' budget.
  bool is_quick = false;        ///< It goes before the compiles of its priority.
  std::chrono::milliseconds delay{};
  /// What it is, as in "scanning PTX". Unless this is empty, the loader is not done until the work is, nor ready unless
  /// that is in the background.
  std::string activity;
  uint64_t order = 0;  ///< Among work of its kind, the lowest goes first.
};

/// Keeps something in place for as long as it, or any copy of it, lives.
using Hold = std::shared_ptr<void>;

/// A copy of what the engine knows about a recipe's unit.
struct UnitView {
  UnitStatus::State state = UnitStatus::State::kIdle;
  bool is_over = false;      ///< It has its code or an error.
  bool is_needed = false;    ///< It has been wanted at more than the background's priority.
  bool is_foreseen = false;  ///< It is at work for anything but a guess.
  bool can_start = false;    ///< It needs no preparing.
  bool is_isolated = false;  ///< Its compiler runs in another process.
};

/// Thread-safe. Making one starts no thread and does not touch CUDA.
class Engine {
 public:
  struct Options {
    CacheOptions cache;
    RemoteOptions remote;
    Budget budget;
    bool uses_worker_processes = false;
    Log log;
    /// If given, it is told the status from a thread of its own, once there is any work. It returns false to be told
    /// again soon.
    std::function<bool(const Status&)> listener;
  };

  explicit Engine(Options options);
  /// Waits for its uploads and evictions. Afterwards nothing writes to its log. Every owner has been released by then.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// The engine remembers the unit and its code for as long as the caller keeps `recipe`.
  [[nodiscard]] Ticket request(const SharedRecipe& recipe, Priority priority, Intent intent = Intent::kWait) {
    return request(recipe, Want{priority, intent});
  }
  [[nodiscard]] Ticket request(const SharedRecipe& recipe, Want want);
  /// The same for each, in their order.
  [[nodiscard]] std::vector<Ticket> request(const Recipes& recipes, Priority priority, Intent intent = Intent::kWait);
  /// Prepares the units that were requested ahead and cannot go on without, if there are any and `may_prepare` agrees.
  /// For the application's threads only.
  void prepare_pending(const std::function<bool()>& may_prepare);
  /// Prepares a compiler before any unit needs it. For the application's threads only.
  static void prepare(const Compiler& compiler, Arch target, int ordinal);
  /// The unit's kernels are to come another way, so its failure no longer counts against readiness.
  void supersede(const Recipe& recipe);

  UnitView inspect(const Recipe& recipe) const;
  enum class Check { kExists, kIsSound };
  /// Whether the unit has its code, or the local cache has.
  bool has_code(const Recipe& recipe, Check check) const;
  /// The same for code that is not worth compiling, but would save other compiles. It also fetches it from the remote
  /// cache, which is asked only once from this disk unless compiling is forbidden.
  bool fetch_if_cached(const Recipe& recipe);

  void post(Work work, Priority priority);
  /// Waits until posted work has made `is_done` true, or the process exits. That is called under the engine's lock, so
  /// it may only read an atomic.
  void wait_for_work(const std::function<bool()>& is_done);
  /// Calls `on_time` on an executor after `delay`, unless the hold has ended by then.
  [[nodiscard]] Hold start_timer(Clock::duration delay, std::function<void()> on_time);
  /// Keeps a decoded module for the compiles to come, while there is work and room.
  void keep_while_busy(const std::shared_ptr<const std::string>& text);

  /// Drops the owner's units and work, and waits for what is running of those, which it asks to stop.
  void release(const void* owner);
  /// Frees the units that no ticket, task or recipe holds any more.
  void forget_unused();

  /// The loader is not ready meanwhile, and its status gives the reason.
  [[nodiscard]] Hold hold_readiness(std::string reason);
  Status status();
  /// Has the listener told from now on, even while every unit comes from the cache.
  void start_reporting();
  /// Has it told again, for something that the status of the engine itself does not show.
  void request_report();
  /// Tells it the final status now, and nothing after that. No other thread may be using the engine.
  void end_reporting();

  const Log& log() const;
  const Budget& budget() const;
  Store& store() const;
  WorkerProgram& worker_program() const;

 private:
  friend class Warmup;

  const std::unique_ptr<Core> core_;
};

}  // namespace kpk
