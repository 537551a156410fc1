#include "engine/engine.hpp"

#include <algorithm>
#include <utility>

#include "engine/core.hpp"

namespace kpk {
namespace {

/// Adds an obligation to the tracker, and removes it when the hold ends.
Hold oblige(Core& core, const Obligation& obligation) {
  const auto end = [tracker = core.tracker, obligation](void* /*nothing*/) {
    const Lock lock(schedule_mutex);
    tracker->remove(obligation);
    ++tracker->revision;
    Scheduler::of_process().announce_change();
  };
  Lock lock(schedule_mutex);
  core.tracker->add(obligation);
  ++core.tracker->revision;
  core.scheduler.announce_change();
  lock.unlock();
  return {nullptr, end};
}

}  // namespace

Engine::Engine(Options options) : core_(std::make_unique<Core>(std::move(options))) {}

Engine::~Engine() = default;

const Log& Engine::log() const { return core_->log; }

const Budget& Engine::budget() const { return core_->budget; }

Store& Engine::store() const { return core_->store; }

WorkerProgram& Engine::worker_program() const { return core_->producer.worker_program(); }

Ticket Engine::request(const SharedRecipe& recipe, Want want) {
  const Intent intent = want.intent;
  const bool may_prepare = intent != Intent::kAhead && intent != Intent::kGuess && !Executor::is_inside_task();
  Lock lock(schedule_mutex);
  const std::shared_ptr<Unit> unit = core_->unit_for(recipe);
  // Demand is prepared at each miss, since the GPU that the driver's compiler is to use may have changed.
  if (may_prepare && !unit->is_over() && (want.priority == Priority::kDemand || !unit->is_prepared())) {
    lock.unlock();
    if (intent == Intent::kPoll || !unit->read_local_here()) core_->prepare(*unit);
    lock.lock();
  }
  unit->add_want(want);
  const bool is_work = !unit->is_over();
  lock.unlock();
  Ticket ticket(unit, want);
  if (is_work) core_->start_reporting();
  return ticket;
}

std::vector<Ticket> Engine::request(const Recipes& recipes, Priority priority, Intent intent) {
  std::vector<Ticket> tickets;
  tickets.reserve(recipes.size());
  for (const SharedRecipe& recipe : recipes) tickets.push_back(request(recipe, priority, intent));
  return tickets;
}

void Engine::prepare_pending(const std::function<bool()>& may_prepare) {
  while (core_->has_unprepared) {
    Lock lock(schedule_mutex);
    core_->wake_prepared();
    const std::shared_ptr<Unit> unit = core_->unprepared.empty() ? nullptr : core_->unprepared.front().lock();
    lock.unlock();
    if (!unit || !may_prepare()) return;
    core_->prepare(*unit);
  }
}

void Engine::prepare(const Compiler& compiler, Arch target, int ordinal) {
  const bool is_first = !compiler.is_prepared();
  compiler.prepare(target, ordinal);
  // The driver and its compiler have now registered their exit handlers, which must not run beside a compile.
  if (is_first) Scheduler::hook_exit();
}

void Engine::supersede(const Recipe& recipe) {
  const Lock lock(schedule_mutex);
  if (Unit* const unit = core_->find(recipe)) unit->supersede();
  core_->scheduler.announce_change();
}

UnitView Engine::inspect(const Recipe& recipe) const {
  UnitView view{.can_start = !core_->needs_preparing(recipe), .is_isolated = core_->is_isolated(recipe)};
  const Lock lock(schedule_mutex);
  const Unit* const unit = core_->find(recipe);
  if (unit == nullptr) return view;
  view.state = unit->status()->state;
  view.is_over = unit->is_over();
  view.is_needed = unit->status()->is_needed;
  view.is_foreseen = unit->is_foreseen();
  return view;
}

bool Engine::has_code(const Recipe& recipe, Check check) const {
  const UnitStatus::State state = inspect(recipe).state;
  if (state == UnitStatus::State::kCached || state == UnitStatus::State::kCompiled) return true;
  const auto is_cached = [&](CacheKey key) {
    return check == Check::kExists ? core_->store.cache().contains(key) : core_->store.get(key) != nullptr;
  };
  return is_cached(recipe.key) || std::ranges::any_of(recipe.other_keys, is_cached);
}

bool Engine::fetch_if_cached(const Recipe& recipe) {
  if (has_code(recipe, Check::kExists)) return true;
  Store& store = core_->store;
  const CacheKey missed = CacheKey::of({"not remote", recipe.key.hash.hex()});
  if (store.remote() == nullptr || (recipe.may_compile && store.cache().contains(missed))) return false;
  if (!Executor::is_inside_task()) store.open_remote(recipe.options.target.number);
  if (!store.is_open()) return false;
  if (store.get(recipe.key, Store::Tier::kRemote)) return true;
  if (!store.remote()->store().has_failed()) store.update_hint(missed, [](const std::string& /*old*/) { return "-"; });
  return false;
}

void Engine::post(Work work, Priority priority) {
  auto task = std::make_shared<Task>();
  task->priority = priority;
  task->quick = work.is_quick;
  task->order = work.order;
  task->memory = work.memory;
  task->budget = core_->budget;
  if (work.delay.count() > 0) task->not_before = Clock::now() + work.delay;
  // The body holds it, so it ends when the work has run or has been dropped.
  const Hold hold =
      work.activity.empty() ? nullptr : oblige(*core_, {work.activity, priority != Priority::kBackground});
  const auto body = [log = core_->log, run = std::move(work.run), hold](Worker& /*worker*/) {
    try {
      run();
    } catch (const std::exception& error) {
      log.warn("cannot work ahead of the program: ", error.what());
    }
  };
  const Lock lock(schedule_mutex);
  core_->submit(work.owner, core_->scheduler.compute(), task, body);
}

void Engine::wait_for_work(const std::function<bool()>& is_done) {
  const Lock lock(schedule_mutex);
  core_->scheduler.wait(is_done);
}

Hold Engine::start_timer(Clock::duration delay, std::function<void()> on_time) {
  auto timer = std::make_shared<Task>();
  timer->is_outside_budget = true;
  timer->not_before = Clock::now() + delay;
  timer->run = [log = core_->log, on_time = std::move(on_time), process = process_id()](Worker& /*worker*/) {
    try {
      if (process == process_id()) on_time();
    } catch (const std::exception& error) {
      log.debug("a timer has failed: ", error.what());
    }
  };
  Scheduler& scheduler = core_->scheduler;
  Hold hold(nullptr, [&scheduler, timer](void* /*nothing*/) {
    const Lock lock(schedule_mutex);
    if (!timer->is_started()) scheduler.io().withdraw(timer);
  });
  const Lock lock(schedule_mutex);
  scheduler.submit(scheduler.io(), timer);
  return hold;
}

void Engine::keep_while_busy(const std::shared_ptr<const std::string>& text) {
  // Decoding a large module takes longer than compiling a small kernel of it.
  constexpr uint64_t kShareOfBudget = 16;
  constexpr uint64_t kMostKept = 512 * kMiB;
  core_->scheduler.compute().keep_while_busy(text, std::min(core_->budget.memory / kShareOfBudget, kMostKept));
}

void Engine::release(const void* owner) {
  // These are destroyed once the lock is free.
  std::map<CacheKey, std::shared_ptr<Unit>> closed;
  std::vector<std::shared_ptr<Task>> dropped;
  const Lock lock(schedule_mutex);
  closed.swap(core_->units[owner]);
  core_->units.erase(owner);
  for (const auto& [key, unit] : closed) unit->close();
  // A running task may post another.
  const auto has_ended = [&]() KPK_REQUIRES(schedule_mutex) {
    for (const auto& [task, submitted] : std::map(core_->tasks[owner])) {
      submitted.task->cancelled = true;
      if (task->is_started()) continue;
      dropped.push_back(submitted.task);
      core_->withdraw(owner, *submitted.task);
    }
    return core_->tasks[owner].empty();
  };
  if (core_->scheduler.wait(has_ended)) core_->tasks.erase(owner);
}

void Engine::forget_unused() {
  std::vector<std::shared_ptr<Unit>> unused;  // They are destroyed once the lock is free.
  const Lock lock(schedule_mutex);
  for (auto& [owner, units] : core_->units) {
    std::erase_if(units, [&](const auto& entry) KPK_REQUIRES(schedule_mutex) {
      const bool is_unused = entry.second.use_count() == 1 && !entry.second->is_to_keep();
      if (is_unused) unused.push_back(entry.second);
      return is_unused;
    });
  }
}

Hold Engine::hold_readiness(std::string reason) { return oblige(*core_, {std::move(reason), true, false}); }

Status Engine::status() { return core_->with_remote_counts(measure(*core_->tracker)); }

void Engine::start_reporting() { core_->start_reporting(); }

void Engine::request_report() { core_->request_report(); }

void Engine::end_reporting() {
  Core::Reporting& own = core_->reporting.get();
  own.is_started = true;
  own.reporter.reset();
}

}  // namespace kpk
