#include "loader/guesser.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "loader/guessable.hpp"
#include "loader/scans.hpp"

namespace kpk {
namespace {

// How many of the last look-ups the ranking goes by.
constexpr size_t kRememberedUses = 64;
// Where a guess cannot be killed, exit and fork wait for it. So a look-up causes only a few, and one may outlast the
// awaited unit by only this factor.
constexpr unsigned kGuessesInProcess = 3;
constexpr double kLongestGuess = 1.25;
// Elsewhere a guess may also take this many predicted seconds.
constexpr double kLongestKillableGuess = 2.5;
constexpr unsigned kGuessesForEachWorker = 32;
// Unrelated kernels and unused modules are left alone until the look-ups have waited this many predicted seconds.
constexpr double kColdStart = 0.05;
// With fewer workers, hardly a kernel of an unused module is likely enough.
constexpr unsigned kLeastWorkersForSurvey = 8;
// Scans go before compiles, and a survey's would fill every CPU. So the guesses in the modules in use get a head start.
constexpr std::chrono::milliseconds kSurveyDelay{8};
// The PTX of unused modules stays in memory as it is stored, so only this much is taken.
constexpr uint64_t kMostSurveyed = 64 * kMiB;

/// A compile takes about half as long again while the other hyperthread of its core is busy, and a guess may land on
/// any of the other CPUs. So it pays only if its chance is greater than that expected loss.
double least_chance(unsigned workers) { return 0.5 / (workers - 1); }

}  // namespace

Guesser::Guesser(JobTable& table, ListModules list_modules)
    : table_(table), engine_(table.engine()), list_modules_(std::move(list_modules)) {}

void Guesser::note_use(const std::shared_ptr<Guessable>& module, std::string_view kernel) {
  const Lock lock(schedule_mutex);
  in_use_.insert(module);
  if (in_use_.size() > sweep_at_) {
    std::erase_if(in_use_, [](const auto& each) { return each.expired(); });
    sweep_at_ = 2 * in_use_.size();
  }
  new_uses_.emplace_back(kernel);
  if (new_uses_.size() > kRememberedUses) new_uses_.pop_front();
}

Guesser::Waiting::Waiting(Guesser& guesser, const std::shared_ptr<Guessable>& module, const Job& job) {
  const UnitStatus& status = *job.status();
  const bool can_kill = job.is_isolated();
  const Lock lock(schedule_mutex);
  const auto is_compiling = [&]()
                                KPK_REQUIRES(schedule_mutex) { return status.state == UnitStatus::State::kCompiling; };
  guesser.engine_.scheduler().wait([&]() KPK_REQUIRES(schedule_mutex) { return is_compiling() || job.is_over(); });
  if (!is_compiling()) return;
  guesser.awaited_ = {module, job.predicted_seconds(), can_kill};
  guesser.seconds_awaited_ += job.predicted_seconds();
  guesser.allowance_ = guesser.engine_.settings().guesses.value_or(can_kill ? UINT32_MAX : kGuessesInProcess);
  guesser.request_update();
  ++guesser.waiting_;
  guesser_ = &guesser;
}

Guesser::Waiting::~Waiting() {
  if (guesser_ == nullptr) return;
  const Lock lock(schedule_mutex);
  if (--guesser_->waiting_ == 0) guesser_->request_update();
}

void Guesser::close() {
  is_closed_ = true;
  std::erase_if(tasks_, [&](const std::shared_ptr<Task>& task) KPK_REQUIRES(schedule_mutex) {
    if (!task->started()) engine_.scheduler().compute().withdraw(task);
    return !task->started();
  });
  engine_.scheduler().wait([&]() KPK_REQUIRES(schedule_mutex) { return tasks_.empty(); });
}

void Guesser::request_update() {
  is_outdated_ = true;
  if (std::exchange(is_updating_, true)) return;
  try {
    auto task = std::make_shared<Task>();
    // The guesses that it is to replace may hold every CPU.
    task->priority = Priority::kDemand;
    task->is_outside_budget = true;
    submit(std::move(task), [this] { keep_up_to_date(); });
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): guesses only save time.
  }
}

void Guesser::submit(std::shared_ptr<Task> task, std::function<void()> run) {
  if (is_closed_) return;
  task->quick = true;
  task->budget = engine_.settings().budget;
  task->run = [this, run = std::move(run), own = std::weak_ptr(task)](Worker& /*worker*/) mutable {
    try {
      std::exchange(run, nullptr)();
    } catch (const std::exception& error) {
      engine_.log().debug("cannot guess: ", error.what());
    }
    const Lock lock(schedule_mutex);
    tasks_.erase(own.lock());
  };
  tasks_.insert(task);
  engine_.scheduler().submit(engine_.scheduler().compute(), std::move(task));
}

void Guesser::keep_up_to_date() {
  for (;;) {
    Lock lock(schedule_mutex);
    is_updating_ = std::exchange(is_outdated_, false) && !is_closed_ && !engine_.scheduler().is_exiting();
    if (!is_updating_) return;
    lock.unlock();
    try {
      update();
    } catch (const std::exception& error) {
      engine_.log().debug("cannot guess: ", error.what());
    }
  }
}

void Guesser::update() {
  Lock lock(schedule_mutex);
  const Awaited awaited = awaited_;
  const std::shared_ptr<Guessable> module = waiting_ > 0 ? awaited.module.lock() : nullptr;
  if (!module) {
    lock.unlock();
    queue_.replace({}, {});
    return;
  }
  const bool guesses_widely = awaited.can_kill && seconds_awaited_ >= kColdStart;
  const std::deque<std::string> new_uses = std::exchange(new_uses_, {});
  Modules modules;
  for (const std::weak_ptr<Guessable>& each : in_use_) {
    if (std::shared_ptr<Guessable> alive = each.lock()) modules.push_back(std::move(alive));
  }
  const size_t in_use = modules.size();
  modules.insert(modules.end(), surveyed_.begin(), surveyed_.end());
  lock.unlock();

  const Span span(engine_.log().trace(), "guess", [&] { return "in " + count_of(modules.size(), "module"); });
  if (guesses_widely && engine_.settings().budget.jobs >= kLeastWorkersForSurvey) survey(*module);
  for (const std::string& name : new_uses) used_.emplace_back(name);
  if (used_.size() > kRememberedUses) used_.erase(used_.begin(), used_.end() - kRememberedUses);
  for (std::shared_ptr<Guessable>& each : modules) {
    if (each->devices()[0].arch != module->devices()[0].arch) each = nullptr;
    if (each) each->read(table_);
  }
  queue_.replace(choose(modules, in_use, awaited, guesses_widely), [this](bool is_new) KPK_REQUIRES(schedule_mutex) {
    if (waiting_ == 0 || (is_new && allowance_ == 0)) return false;
    allowance_ -= is_new ? 1 : 0;
    return true;
  });
  if (awaited.can_kill) queue_.make_room(engine_.settings().budget.jobs - 1);
}

/// Has idle cores read the other modules of a library. That also spares the program their scans.
void Guesser::survey(const Guessable& module) {
  if (!list_modules_ || !listed_.insert(module.name()).second) return;
  for (const Module& other : list_modules_(module.name())) {
    listed_.insert(other.name);
    const std::vector<Choice> choices = rank_routes(other, module.devices(), engine_.settings().rules);
    if (choices.empty() || !choices[0].compiles() || choices[0].image->needs_link()) continue;
    const uint64_t bytes = choices[0].image->code.stored.view.size();
    if (bytes_surveyed_ + bytes > kMostSurveyed) continue;
    bytes_surveyed_ += bytes;
    const auto found = std::make_shared<Guessable>(other.name, choices[0], module.devices());
    auto task = std::make_shared<Task>();
    task->memory = scan_memory(found->image());
    task->not_before = Clock::now() + kSurveyDelay;
    const Lock lock(schedule_mutex);
    submit(std::move(task), [this, found] {
      found->read(table_);
      const Lock held(schedule_mutex);
      surveyed_.push_back(found);
      if (waiting_ > 0) request_update();
    });
  }
}

/// The program has used the first `in_use` of the modules. Those that are null are for another GPU.
std::vector<Guess> Guesser::choose(const Modules& modules, size_t in_use, const Awaited& awaited, bool guesses_widely) {
  std::vector<Candidate> candidates;
  std::vector<size_t> units;
  std::unordered_set<uint64_t> seen;
  for (size_t i = 0; i < modules.size(); ++i) {
    if (!modules[i]) continue;
    for (const Guessable::Kernel& kernel : modules[i]->kernels()) {
      if (!seen.insert(kernel.identity).second) continue;
      candidates.push_back({&kernel.instance, i, i < in_use});
      units.push_back(kernel.unit);
    }
  }
  const std::vector<Odds> odds = estimate_odds(candidates, used_);

  const unsigned workers = engine_.settings().budget.jobs;
  const double longest = std::max(kLongestGuess * awaited.seconds, awaited.can_kill ? kLongestKillableGuess : 0);
  std::vector<size_t> ranked;
  const double least = least_chance(workers);
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (odds[i].chance >= least && (guesses_widely || odds[i].is_related) &&
        modules[candidates[i].module]->predicted_seconds(units[i]) <= longest)
      ranked.push_back(i);
  }
  std::ranges::stable_sort(ranked, std::greater(), [&](size_t i) { return odds[i].chance; });

  std::vector<Guess> chosen;
  std::unordered_set<const Job*> taken;
  for (size_t i = 0; i < ranked.size() && chosen.size() < kGuessesForEachWorker * workers; ++i) {
    for (const std::shared_ptr<Job>& job : modules[candidates[ranked[i]].module]->jobs(units[ranked[i]])) {
      // Only the application's threads may prepare a job.
      if (!job->is_prepared() || !taken.insert(job.get()).second) continue;
      const Lock lock(schedule_mutex);
      if (!job->is_over() && !job->status()->needed) chosen.push_back({job, odds[ranked[i]].chance});
    }
  }
  return chosen;
}

}  // namespace kpk
