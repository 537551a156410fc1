#pragma once

#include <optional>

#include "binary/cubin.hpp"
#include "engine/admission.hpp"
#include "engine/recipe.hpp"

namespace kpk {

class Unit;

/// Why a unit is requested. It decides what the requesting thread does itself, and how background work is run.
enum class Intent {
  kWait,     ///< The caller is about to wait. It reads the local cache itself, so that a hit starts no thread.
  kPoll,     ///< The caller must not wait, even for the cache.
  kSomeday,  ///< A warm-up or an upgrade. In the background it yields to a busy program.
  kAhead,    ///< The program is expected to ask for it soon. It is prepared only by Engine::prepare_pending().
  kGuess,    ///< The same, but that is only a guess.
};

/// One reason to produce a unit. A unit runs at the highest priority among its wants, and not at all while it has none.
struct Want {
  Priority priority;
  Intent intent;
  uint32_t rank = 0;  ///< As in Demand.
};

struct Code {
  std::string bytes;
  Cubin cubin;
  bool from_cache = false;
};

/// A want, which ends with the ticket. A compile that is running by then is left to finish. For one thread at a time,
/// and the engine must outlive it.
class Ticket {
 public:
  Ticket(Ticket&& other) noexcept = default;
  Ticket& operator=(Ticket&& other) noexcept;
  ~Ticket() { end(false); }

  /// Empty if the deadline comes first, and with one that has passed it does not block. Throws the unit's error. After
  /// a transient one, a new request tries again. `on_compiling` is called if this process has to run a compiler.
  std::optional<Code> wait(Deadline deadline = {}, const std::function<void()>& on_compiling = {});
  /// Says whether the unit has its code or an error by the deadline, and gives neither.
  bool wait_until_over(Deadline deadline);

  /// The driver has refused the code. If that came from a cache, the unit is now compiled.
  void reject_cached();

  // After these two the ticket is of no more use.

  /// Ends the want, and stops a running compile that nobody else wants.
  void cancel() { end(true); }
  /// Leaves the want in place, and the code in memory, until the recipe's owner is released.
  void detach();

 private:
  friend class Engine;

  Ticket(std::shared_ptr<Unit> unit, Want want) : unit_(std::move(unit)), want_(want) {}
  void end(bool stops) noexcept;
  bool await(Deadline deadline, const std::function<void()>& on_compiling);

  std::shared_ptr<Unit> unit_;
  Want want_;
};

}  // namespace kpk
