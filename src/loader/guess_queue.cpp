#include "loader/guess_queue.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace kpk {
namespace {

// A running guess is killed for one that is worth this many times as much, unless it is so short that it ends soon.
constexpr double kWorthKilling = 4;
constexpr double kShortGuess = 0.25;

bool is_being_compiled(const Guess& guess) KPK_REQUIRES(schedule_mutex) {
  return guess.job->status()->state == UnitStatus::State::kCompiling;
}

}  // namespace

// There may be hundreds, so the lock is taken for one at a time.
void GuessQueue::replace(std::vector<Guess> chosen, const MayQueue& may_queue) {
  std::unordered_set<const Job*> earlier;
  for (const Guess& guess : guesses_) earlier.insert(guess.job.get());
  std::erase_if(guesses_, [](const Guess& guess) {
    const Lock lock(schedule_mutex);
    if (is_being_compiled(guess)) return false;
    guess.job->unwant_as_guess(Job::Unwanted::kFinish);
    return true;
  });
  guesses_.reserve(guesses_.size() + chosen.size());
  const std::span<Guess> compiling(guesses_);
  for (Guess& guess : chosen) {
    if (const auto same = std::ranges::find(compiling, guess.job, &Guess::job); same != compiling.end()) {
      same->chance = guess.chance;
      continue;
    }
    const Lock lock(schedule_mutex);
    if (!may_queue(!earlier.contains(guess.job.get()))) continue;
    guess.job->want_as_guess();
    guesses_.push_back(std::move(guess));
  }
}

void GuessQueue::make_room(size_t cpus) {
  const Lock lock(schedule_mutex);
  std::vector<Guess> running;
  std::vector<Guess> next;
  for (const Guess& guess : guesses_) {
    if (is_being_compiled(guess)) {
      running.push_back(guess);
    } else if (!guess.job->is_over() && next.size() < cpus) {
      next.push_back(guess);
    }
  }
  const size_t free_cpus = cpus - std::min(cpus, running.size());
  std::erase_if(running, [](const Guess& guess) { return guess.job->predicted_seconds() < kShortGuess; });
  std::ranges::sort(running, std::greater(), &Guess::worth);
  for (size_t i = free_cpus; i < next.size() && !running.empty(); ++i) {
    const std::shared_ptr<Job> victim = running.back().job;
    if (next[i].worth() <= kWorthKilling * running.back().worth()) continue;
    running.pop_back();
    victim->unwant_as_guess(Job::Unwanted::kStop);
    std::erase_if(guesses_, [&](const Guess& each) { return each.job == victim; });
  }
}

}  // namespace kpk
