#include "prefetch/guess_queue.hpp"

#include <algorithm>
#include <set>
#include <span>

namespace kpk {
namespace {

// A running guess is killed for one that is worth this many times as much, unless it is so short that it ends soon.
constexpr double kWorthKilling = 4;
constexpr double kShortGuess = 0.25;

}  // namespace

void GuessQueue::replace(const std::vector<Guess>& chosen, const MayQueue& may_queue) {
  const auto key_of = [](const Queued& each) { return each.guess.recipe->key; };
  std::set<CacheKey> earlier;
  for (const Queued& each : queued_) earlier.insert(key_of(each));
  // A new ticket goes to the end of the engine's queue, so those that have not started are all made anew.
  std::erase_if(queued_, [&](const Queued& each) {
    return engine_.inspect(*each.guess.recipe).state != UnitStatus::State::kCompiling;
  });
  const size_t compiling_count = queued_.size();
  for (const Guess& guess : chosen) {
    const std::span compiling = std::span(queued_).first(compiling_count);
    if (const auto same = std::ranges::find(compiling, guess.recipe->key, key_of); same != compiling.end()) {
      same->guess.chance = guess.chance;
    } else if (may_queue(!earlier.contains(guess.recipe->key))) {
      queued_.push_back({guess, engine_.request(guess.recipe, Priority::kBackground, Intent::kGuess)});
    }
  }
}

void GuessQueue::make_room(size_t cpus) {
  std::vector<Guess> running;
  std::vector<Guess> next;
  for (const Queued& each : queued_) {
    const UnitView unit = engine_.inspect(*each.guess.recipe);
    if (unit.state == UnitStatus::State::kCompiling) {
      running.push_back(each.guess);
    } else if (!unit.is_over && next.size() < cpus) {
      next.push_back(each.guess);
    }
  }
  const size_t free_cpus = cpus - std::min(cpus, running.size());
  std::erase_if(running, [](const Guess& guess) { return guess.recipe->predicted_seconds() < kShortGuess; });
  std::ranges::sort(running, std::greater(), &Guess::worth);
  for (size_t i = free_cpus; i < next.size() && !running.empty(); ++i) {
    if (next[i].worth() <= kWorthKilling * running.back().worth()) continue;
    const auto victim =
        std::ranges::find(queued_, running.back().recipe, [](const Queued& each) { return each.guess.recipe; });
    victim->ticket.cancel();
    queued_.erase(victim);
    running.pop_back();
  }
}

}  // namespace kpk
