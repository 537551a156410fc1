// Counts progress over a set of units.
//
// Nothing is counted as it happens. Each unit shows its state in a UnitStatus, and every figure is derived from those
// whenever somebody asks. So a unit that starts again, or moves from the background to the needed work, leaves no count
// wrong. It knows no thread or lock, and is told the time: the engine guards it.
#pragma once

#include <map>
#include <memory>

#include "base/error.hpp"
#include "progress/status.hpp"

namespace kpk {

/// What a unit shows of itself. A finished unit may start again: after a transient failure, or if the driver refuses
/// what the cache gave.
struct UnitStatus {
  enum class State { kIdle, kQueued, kCompiling, kCompiled, kCached, kFailed };

  /// False for code that is waited for but holds no kernel, such as the variables that no kernel reaches.
  const bool is_counted = true;
  const double predicted_seconds = 0;
  const std::string label;  ///< A kernel's mangled name.

  State state = State::kIdle;
  bool is_needed = false;
  bool is_late = false;        ///< Somebody came to wait for it after the loader had been ready.
  bool is_elsewhere = false;   ///< Another process had its lease at the last look.
  bool is_superseded = false;  ///< Its kernels can come another way, so its failure does not matter.
  Clock::time_point started;
  double seconds = 0;
  std::optional<Error> error;

  bool is_finished() const { return state >= State::kCompiled; }
};

enum class Goal { kDone, kReady };

/// Something other than a unit that is waited for, such as a scan.
struct Obligation {
  std::string reason;
  bool holds_ready = true;
  bool holds_done = true;
  auto operator<=>(const Obligation&) const = default;
};

class Tracker {
 public:
  enum class Scope {
    kFixed,  ///< A warm-up: its units count until they finish.
    kOpen,   ///< A loader: units come at any time, and count only while somebody wants them.
  };

  /// A status that still lacks the names of the kernels being compiled, which are slow to demangle.
  struct Measurement {
    Status status;
    std::vector<std::string> compiling;

    Status with_names() &&;
  };

  /// The units run on up to `jobs` CPUs.
  Tracker(Scope scope, unsigned jobs, Clock::time_point now) : scope_(scope), jobs_(jobs), started_(now) {}

  void add(std::shared_ptr<const UnitStatus> status);
  void add(const Obligation& obligation) { ++obligations_[obligation]; }
  void remove(const Obligation& obligation);

  bool has_reached(Goal goal) const;
  /// Looks whether the needed work is done, and says whether it is or was at an earlier call.
  bool note_readiness();

  /// Moves the fraction and the elapsed time on. `background_jobs` is how many CPUs background units may have now.
  Measurement measure(Clock::time_point now, unsigned background_jobs = UINT32_MAX);

  /// Of the units that have failed, or of the needed ones among them.
  std::vector<Error> errors(Goal goal) const;

  bool is_paused = false;
  bool is_cancelled = false;
  /// Raise it to have a report made of something that the progress itself does not show.
  uint64_t revision = 0;

 private:
  struct Member {
    std::shared_ptr<const UnitStatus> status;
    bool came_finished;  ///< It then counts as cached, whoever compiled it.
  };
  /// Sums over finished units.
  struct Finished {
    kpk_counts needed{};
    kpk_counts background{};
    uint64_t compiled_late = 0;
    double cost = 0;
    // Of the compiled ones.
    double predicted_seconds = 0;
    double measured_seconds = 0;

    void add(const Member& member);
  };

  bool is_pending(const UnitStatus& unit) const;
  bool is_obliged(Goal goal) const;
  std::vector<std::string> reasons_not_ready() const;
  void forget_departed();

  const Scope scope_;
  const unsigned jobs_;

  std::vector<Member> members_;
  std::map<Obligation, size_t> obligations_;
  Finished departed_;  ///< The units that no longer exist.
  size_t forget_at_ = 0;
  mutable size_t last_pending_ = 0;  ///< Where has_reached() looks first. It changes no answer.
  bool was_ready_ = false;

  // The current stretch of work, which for a loader begins anew after each finish.
  Clock::time_point started_;
  std::optional<Clock::time_point> ended_;
  double earlier_cost_ = 0;
  double fraction_ = 0;
};

}  // namespace kpk
