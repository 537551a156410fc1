#include "engine/core.hpp"

#include <utility>

namespace kpk {

Core::Core(Engine::Options options)
    : log(std::move(options.log)),
      budget(options.budget),
      listener(std::move(options.listener)),
      store(options.cache, options.remote, log, [this](Store::Chore chore) { chores.at(chore).trigger(); }),
      producer(store, options.uses_worker_processes ? WorkerProgram::installed_path() : "", log),
      tracker(std::make_shared<Tracker>(Tracker::Scope::kOpen, budget.jobs, Clock::now())) {
  // A start uses its kernels in a burst, which is then one write of the working set.
  constexpr std::chrono::seconds kPublishDelay{1};
  const auto add = [&](Store::Chore chore, Chore::Options how) {
    chores.try_emplace(chore, how, log, [this, chore] { store.do_chore(chore); });
  };
  add(Store::Chore::kFetchAhead, {});
  add(Store::Chore::kPublishUses, {.delay = kPublishDelay, .must_finish = true});
  add(Store::Chore::kUpload, {.must_finish = true});
  add(Store::Chore::kEvict, {.must_finish = true});
}

Core::~Core() {
  store.wind_down();
  // In this order, none leaves work for one that has finished.
  for (auto& [kind, chore] : chores) chore.finish();
  reporting.get().reporter.reset();
}

Unit* Core::find(const Recipe& recipe) const {
  const auto owned = units.find(recipe.owner);
  if (owned == units.end()) return nullptr;
  const auto found = owned->second.find(recipe.key);
  return found != owned->second.end() ? found->second.get() : nullptr;
}

std::shared_ptr<Unit> Core::unit_for(const SharedRecipe& recipe) {
  Unit* const known = find(*recipe);
  const std::shared_ptr<Unit> unit =
      known != nullptr ? known->shared_from_this() : std::make_shared<Unit>(*this, *recipe);
  if (known == nullptr) units[recipe->owner].emplace(recipe->key, unit);
  unit->note_requested_by(recipe);
  if (!needs_preparing(*recipe)) unit->note_prepared();
  unit->note_request();
  return unit;
}

bool Core::is_isolated(const Recipe& recipe) {
  const CompilerFacts::Place place = recipe.compiler->facts().place;
  return place == CompilerFacts::Place::kProgram || place == CompilerFacts::Place::kWorker ||
         (place == CompilerFacts::Place::kHostOrWorker && producer.worker_program().is_usable());
}

/// A worker process prepares its compiler itself.
bool Core::needs_compiler_here(const Recipe& recipe) {
  return recipe.may_compile && (!is_isolated(recipe) || recipe.compiler->is_prepared());
}

bool Core::needs_preparing(const Recipe& recipe) {
  return !store.is_open() || (needs_compiler_here(recipe) && !recipe.compiler->is_prepared());
}

void Core::prepare(Unit& unit) {
  const Recipe& recipe = unit.recipe();
  store.open_remote(recipe.options.target.number);
  if (needs_compiler_here(recipe)) Engine::prepare(*recipe.compiler, recipe.options.target, recipe.ordinal);
  const Lock lock(schedule_mutex);
  unit.note_prepared();
  wake_prepared();
}

void Core::note_unprepared(std::weak_ptr<Unit> unit) {
  unprepared.push_back(std::move(unit));
  has_unprepared = true;
}

void Core::wake_prepared() {
  std::erase_if(unprepared, [&](const std::weak_ptr<Unit>& each) KPK_REQUIRES(schedule_mutex) {
    const std::shared_ptr<Unit> unit = each.lock();
    if (unit && !needs_preparing(unit->recipe())) unit->note_prepared();
    return !unit || unit->is_prepared() || unit->is_over();
  });
  has_unprepared = !unprepared.empty();
}

void Core::submit(const void* owner, Executor& executor, const std::shared_ptr<Task>& task,
                  std::function<void(Worker&)> body) {
  task->run = [this, owner, own = task.get(), body = std::move(body)](Worker& worker) mutable {
    body(worker);
    body = nullptr;  // What it holds goes before its owner is told.
    const Lock lock(schedule_mutex);
    tasks[owner].erase(own);
  };
  tasks[owner].emplace(task.get(), Submitted{task, &executor});
  try {
    scheduler.submit(executor, task);
  } catch (...) {
    withdraw(owner, *task);
    throw;
  }
}

void Core::withdraw(const void* owner, Task& task) {
  const Submitted submitted = tasks[owner].extract(&task).mapped();
  submitted.executor->withdraw(submitted.task);
}

Status Core::with_remote_counts(Status status) {
  if (RemoteClient* const remote = store.remote()) status.remote = remote->store().counts();
  return status;
}

void Core::start_reporting() {
  if (!listener) return;
  Reporting& own = reporting.get();
  if (own.is_started.exchange(true)) return;
  const auto report = [this](const Status& status) {
    if (!listener(with_remote_counts(status))) request_report();
  };
  try {
    own.reporter.emplace(tracker, report, Reporter::Ending::kWithReport);
  } catch (const Error& error) {
    if (!own.has_warned.exchange(true)) log.warn("no progress is shown for now: ", error.what());
    own.is_started = false;
  }
}

void Core::request_report() {
  const Lock lock(schedule_mutex);
  ++tracker->revision;
  scheduler.announce_change();
}

}  // namespace kpk
