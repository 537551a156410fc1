// Whether a task may start now, and with how many threads. Pure: it knows no thread, lock or clock.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "base/quantity.hpp"

namespace kpk {

enum class Priority {
  kDemand,      ///< Somebody waits for it.
  kNeeded,      ///< A profile, or a subset that was asked for.
  kBackground,  ///< Runs at the lowest priority.
};
constexpr size_t kPriorityCount = 3;

struct Budget {
  unsigned jobs = 1;
  uint64_t memory = kUnlimited;
  unsigned cpus = UINT32_MAX;                 ///< How many the process can run on.
  unsigned jobs_beside_program = UINT32_MAX;  ///< For tasks that yield, while the program is at work.
  bool follows_free_memory = false;           ///< `memory` is only the most, since the program's own needs grow.
};

/// The budget while `free_bytes` are left on the machine.
Budget within_free_memory(Budget budget, uint64_t free_bytes);

/// What a task takes of the budget, or would take.
struct Demand {
  Priority priority = Priority::kBackground;
  bool quick = false;  ///< Ends within moments, and goes before the others of its priority.
  uint64_t memory = 0;
  double cost = 0;           ///< Predicted seconds.
  unsigned max_threads = 1;  ///< How many it could use.
  unsigned threads = 0;      ///< How many it has. 0 until it starts.
  /// For a profile's unit: the place of its line. Other work has 0, and so goes first.
  uint32_t rank = 0;

  bool goes_before(const Demand& other) const {
    return std::pair(priority, rank) < std::pair(other.priority, other.rank);
  }
};

struct Grant {
  unsigned threads = 0;        ///< 0 if the task must wait.
  unsigned spare_threads = 0;  ///< It may use these too, and they do not count against the budget.
  bool displaces = false;      ///< Its CPU is one that a unit from later in the profile has.
  bool operator==(const Grant&) const = default;
};

/// `queued_cost` is that of all queued tasks of the candidate's priority, itself included.
Grant admit(const Demand& candidate, std::span<const Demand* const> running, double queued_cost, const Budget& budget);

/// Whether a needed compile that has started is to pause, since those that go before it now take all the CPUs.
bool is_displaced(const Demand& task, std::span<const Demand* const> compiling, const Budget& budget);

}  // namespace kpk
