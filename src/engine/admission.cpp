#include "engine/admission.hpp"

#include <algorithm>
#include <cmath>

namespace kpk {

Budget within_free_memory(Budget budget, uint64_t free_bytes) {
  // What running tasks have taken so far counts twice: here, and as their demand. So they settle below half of what the
  // program has left.
  if (budget.follows_free_memory) budget.memory = std::min(budget.memory, free_bytes / 4 * 3);
  return budget;
}

Grant admit(const Demand& candidate, std::span<const Demand* const> running, double queued_cost, const Budget& budget) {
  unsigned busy = 0;
  unsigned soon_free = 0;
  unsigned later = 0;
  uint64_t memory = candidate.memory;
  // Later lines of a profile are needed later, so they do not reduce this one's share of the CPUs.
  double cost = candidate.rank == 0 ? queued_cost : candidate.cost;
  for (const Demand* other : running) {
    memory += other->memory;
    if (other->priority > candidate.priority) continue;  // Work of lower priority does not count against the CPUs.
    // Nor does what is needed later, but at most one such task for each CPU is kept waiting half done.
    if (candidate.goes_before(*other) && later + other->threads <= budget.jobs) {
      later += other->threads;
      continue;
    }
    busy += other->threads;
    soon_free += other->quick ? other->threads : 0;
    cost += other->cost;
  }
  // A quarter of the memory is kept for demand. A task that can never fit starts when nothing else runs, or, if it is
  // demand, when no other demand does.
  const bool is_demand = candidate.priority == Priority::kDemand;
  const bool fits = memory <= budget.memory - (is_demand ? 0 : budget.memory / 4);
  const bool alone = is_demand ? busy == 0 : running.empty();
  if (busy >= budget.jobs || (!fits && !alone && candidate.memory > 0)) return {};
  if (busy + later >= budget.jobs) return {.threads = 1, .displaces = true};

  // A unit's share is its part of the work, in CPUs. Predictions are good to a factor of two.
  constexpr double kShareWorthThreads = 0.5;
  const double share = budget.jobs * candidate.cost / std::max(cost, candidate.cost);
  if (candidate.priority == Priority::kBackground || candidate.max_threads == 1 || share < kShareWorthThreads)
    return {1};
  const auto threads_for = [&](double cpus) {
    return std::min({static_cast<unsigned>(std::ceil(cpus)), candidate.max_threads, budget.jobs});
  };
  // A fifth of a large compile runs on one thread, so it needs more than its share to end with the rest. Threads
  // that the budget counted would leave their CPUs idle for that fifth. A budget of every CPU need not count them.
  if (budget.jobs >= budget.cpus) return {1, threads_for(4 * share) - 1};
  return {std::min(threads_for(1.5 * share), budget.jobs - busy - later + soon_free)};
}

bool is_displaced(const Demand& task, std::span<const Demand* const> compiling, const Budget& budget) {
  unsigned before = 0;
  for (const Demand* other : compiling) before += other->goes_before(task) ? other->threads : 0;
  return task.priority == Priority::kNeeded && before >= budget.jobs;
}

}  // namespace kpk
