// The inside of an Engine, which its units, tickets and warm-ups share. No other folder includes it.
#pragma once

#include <list>
#include <map>

#include "engine/chore.hpp"
#include "engine/engine.hpp"
#include "engine/producer.hpp"
#include "engine/reporter.hpp"
#include "engine/scheduler.hpp"
#include "engine/unit.hpp"
#include "os/per_process.hpp"

namespace kpk {

struct Core {
  explicit Core(Engine::Options options);
  ~Core();
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  /// Null if the recipe has not been requested.
  Unit* find(const Recipe& recipe) const KPK_REQUIRES(schedule_mutex);
  /// Makes the unit if need be, and readies it for a want.
  std::shared_ptr<Unit> unit_for(const SharedRecipe& recipe) KPK_REQUIRES(schedule_mutex);

  bool is_isolated(const Recipe& recipe);
  bool needs_compiler_here(const Recipe& recipe);
  bool needs_preparing(const Recipe& recipe);
  /// For the application's threads only. It also wakes the other units that this has prepared.
  void prepare(Unit& unit) KPK_EXCLUDES(schedule_mutex);
  /// For a unit that is blocked until it is prepared.
  void note_unprepared(std::weak_ptr<Unit> unit) KPK_REQUIRES(schedule_mutex);
  void wake_prepared() KPK_REQUIRES(schedule_mutex);

  /// Has an executor run `body`, as a task that Engine::release() of the owner ends.
  void submit(const void* owner, Executor& executor, const std::shared_ptr<Task>& task,
              std::function<void(Worker&)> body) KPK_REQUIRES(schedule_mutex);
  /// For such a task that has not started. The caller keeps alive whatever the body holds.
  void withdraw(const void* owner, Task& task) KPK_REQUIRES(schedule_mutex);

  void start_reporting() KPK_EXCLUDES(schedule_mutex);
  void request_report() KPK_EXCLUDES(schedule_mutex);
  Status with_remote_counts(Status status);

  struct Submitted {
    std::shared_ptr<Task> task;
    Executor* executor;
  };
  /// A forked child has no thread of its parent's, and so starts a reporter of its own.
  struct Reporting {
    std::atomic<bool> is_started = false;
    std::atomic<bool> has_warned = false;
    std::optional<Reporter> reporter;
  };

  const Log log;
  const Budget budget;
  const std::function<bool(const Status&)> listener;
  Scheduler& scheduler = Scheduler::of_process();
  Store store;
  Producer producer;
  std::map<Store::Chore, Chore> chores;  ///< It does not change.

  const std::shared_ptr<Tracker> tracker;  ///< It is used under schedule_mutex.
  /// Both go by their owner first.
  std::map<const void*, std::map<CacheKey, std::shared_ptr<Unit>>> units KPK_GUARDED_BY(schedule_mutex);
  std::map<const void*, std::map<const Task*, Submitted>> tasks KPK_GUARDED_BY(schedule_mutex);
  std::vector<std::weak_ptr<Unit>> unprepared KPK_GUARDED_BY(schedule_mutex);
  std::atomic<bool> has_unprepared = false;  ///< So that a look-up need not take the lock to find none.

  PerProcess<Reporting> reporting;
};

}  // namespace kpk
