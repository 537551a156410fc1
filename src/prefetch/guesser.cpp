#include "prefetch/guesser.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "prefetch/scans.hpp"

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

Guesser::Guesser(const Workspace& workspace, std::optional<unsigned> most_guesses, ListModules list_modules)
    : workspace_(workspace),
      engine_(workspace.engine()),
      most_guesses_(most_guesses),
      list_modules_(std::move(list_modules)),
      queue_(engine_),
      updating_({.takes_cpu = true}, engine_.log(), [this] { update(); }) {}

Guesser::~Guesser() {
  updating_.finish();
  engine_.release(this);
}

std::shared_ptr<Guessable> Guesser::guessable_for(const RoutedModule& module) const {
  const bool may_guess =
      most_guesses_ != 0 && engine_.budget().jobs > 1 && workspace_.rules().policy != Policy::kNoCompile;
  if (!may_guess || !module.is_cut() || module.targets().empty() || module.image().needs_link()) return nullptr;
  return std::make_shared<Guessable>(module.module().name, module.spec().choice, module.devices());
}

void Guesser::note_use(const std::shared_ptr<Guessable>& module, std::string_view kernel) {
  const Lock lock(mutex_);
  in_use_.insert(module);
  if (in_use_.size() > sweep_at_) {
    std::erase_if(in_use_, [](const auto& each) { return each.expired(); });
    sweep_at_ = 2 * in_use_.size();
  }
  new_uses_.emplace_back(kernel);
  if (new_uses_.size() > kRememberedUses) new_uses_.pop_front();
}

Hold Guesser::note_wait(const std::shared_ptr<Guessable>& module, const SharedRecipe& awaited) {
  const bool can_kill = engine_.inspect(*awaited).is_isolated;
  Lock lock(mutex_);
  awaited_ = {module, awaited->predicted_seconds(), can_kill};
  seconds_awaited_ += awaited_.seconds;
  allowance_ = most_guesses_.value_or(can_kill ? UINT32_MAX : kGuessesInProcess);
  const auto wait = waits_.insert(waits_.end(), awaited);
  lock.unlock();
  updating_.trigger();
  return {nullptr, [this, wait](void* /*nothing*/) {
            const Lock held(mutex_);
            waits_.erase(wait);
            if (!is_anybody_waiting()) updating_.trigger();
          }};
}

/// A caller that polls may never come back for its kernel, so a wait also ends with its unit.
bool Guesser::is_anybody_waiting() const {
  return std::ranges::any_of(waits_, [&](const SharedRecipe& awaited) { return !engine_.inspect(*awaited).is_over; });
}

/// Says whether one more guess may be queued, and if it is a new one, counts it.
bool Guesser::take_allowance(bool is_new) {
  const Lock lock(mutex_);
  if (waits_.empty() || (is_new && allowance_ == 0)) return false;
  if (is_new) --allowance_;
  return true;
}

void Guesser::update() {
  Lock lock(mutex_);
  const Awaited awaited = awaited_;
  const std::shared_ptr<Guessable> module = is_anybody_waiting() ? awaited.module.lock() : nullptr;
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
  if (guesses_widely && engine_.budget().jobs >= kLeastWorkersForSurvey) survey(*module);
  for (const std::string& name : new_uses) used_.emplace_back(name);
  if (used_.size() > kRememberedUses) used_.erase(used_.begin(), used_.end() - kRememberedUses);
  for (std::shared_ptr<Guessable>& each : modules) {
    if (each->devices()[0].arch != module->devices()[0].arch) each = nullptr;
    if (each) each->read(workspace_);
  }
  queue_.replace(choose(modules, in_use, awaited, guesses_widely),
                 [this](bool is_new) { return take_allowance(is_new); });
  if (awaited.can_kill) queue_.make_room(engine_.budget().jobs - 1);
}

/// Has idle cores read the other modules of a library. That also spares the program their scans.
void Guesser::survey(const Guessable& module) {
  if (!list_modules_ || !listed_.insert(module.name()).second) return;
  for (const Module& other : list_modules_(module.name())) {
    listed_.insert(other.name);
    const std::vector<Choice> choices = rank_routes(other, module.devices(), workspace_.rules());
    if (choices.empty() || !choices[0].compiles() || choices[0].image->needs_link()) continue;
    const uint64_t bytes = choices[0].image->code.stored.view.size();
    if (bytes_surveyed_ + bytes > kMostSurveyed) continue;
    bytes_surveyed_ += bytes;
    const auto found = std::make_shared<Guessable>(other.name, choices[0], module.devices());
    const auto read = [this, found] {
      found->read(workspace_);
      const Lock lock(mutex_);
      surveyed_.push_back(found);
      if (is_anybody_waiting()) updating_.trigger();
    };
    engine_.post(
        {.run = read, .owner = this, .memory = scan_memory(found->image()), .is_quick = true, .delay = kSurveyDelay},
        Priority::kBackground);
  }
}

/// The program has used the first `in_use` of the modules. Those that are null are for another GPU.
std::vector<Guess> Guesser::choose(const Modules& modules, size_t in_use, const Awaited& awaited,
                                   bool guesses_widely) const {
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

  const unsigned workers = engine_.budget().jobs;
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
  std::set<CacheKey> taken;
  for (size_t i = 0; i < ranked.size() && chosen.size() < kGuessesForEachWorker * workers; ++i) {
    for (const SharedRecipe& recipe : modules[candidates[ranked[i]].module]->recipes(units[ranked[i]])) {
      if (!taken.insert(recipe->key).second) continue;
      // A guess is not worth a context on a GPU, which preparing a compiler may make.
      const UnitView unit = engine_.inspect(*recipe);
      if (unit.can_start && !unit.is_over && !unit.is_needed) chosen.push_back({recipe, odds[ranked[i]].chance});
    }
  }
  return chosen;
}

}  // namespace kpk
