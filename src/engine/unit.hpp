// Carries out unit_life.hpp for one recipe: it turns what happens into events, and actions into tasks.
//
// Every change of phase goes through apply(), under schedule_mutex. A task does its step without the lock, and then
// reports one event. Only the *current* task may report a miss or a failure. Any other has been stopped, or overtaken
// by one of a higher priority, and is heard only if it brings code.
//
// A device link has a unit of its own for each piece. It wants those while it is blocked, and they wake it.
#pragma once

#include <array>

#include "engine/task.hpp"
#include "engine/ticket.hpp"
#include "engine/unit_life.hpp"
#include "progress/tracker.hpp"
#include "store/store.hpp"

namespace kpk {

struct Core;

class Unit : public std::enable_shared_from_this<Unit> {
 public:
  Unit(Core& core, Recipe recipe) KPK_REQUIRES(schedule_mutex);

  Core& core() const { return core_; }
  const Recipe& recipe() const { return recipe_; }

  /// Call it before add_want(). After a transient failure, the unit then tries again.
  void note_request() KPK_REQUIRES(schedule_mutex);
  void add_want(Want want) KPK_REQUIRES(schedule_mutex);
  /// If that was the last, `stops` says whether a running compile is stopped or left to finish.
  void remove_want(Want want, bool stops) KPK_REQUIRES(schedule_mutex);
  /// Core::prepare() has been called for its recipe, or need not be.
  void note_prepared() KPK_REQUIRES(schedule_mutex);
  void reject() KPK_REQUIRES(schedule_mutex);
  void supersede() KPK_REQUIRES(schedule_mutex) { status_->is_superseded = true; }
  void close() KPK_REQUIRES(schedule_mutex);

  /// Takes the step of the local cache on the calling thread, and says whether it was a hit.
  bool read_local_here() KPK_EXCLUDES(schedule_mutex);

  /// Its code stays in memory while a recipe that it was requested by is alive, or after keep() for good.
  void note_requested_by(const SharedRecipe& recipe) KPK_REQUIRES(schedule_mutex);
  void keep() KPK_REQUIRES(schedule_mutex) { is_kept_ = true; }
  bool is_to_keep() const KPK_REQUIRES(schedule_mutex);

  bool is_over() const KPK_REQUIRES(schedule_mutex) { return life::is_over(phase_); }
  bool is_prepared() const KPK_REQUIRES(schedule_mutex) { return is_prepared_; }
  /// Whether it is at work for anything but a guess.
  bool is_foreseen() const KPK_REQUIRES(schedule_mutex);
  /// Null until it has succeeded. It is compressed, and kept so that nothing depends on reading the cache again.
  const Entry& entry() const KPK_REQUIRES(schedule_mutex) { return entry_; }
  std::shared_ptr<const UnitStatus> status() const KPK_REQUIRES(schedule_mutex) { return status_; }

 private:
  struct Attempt;
  struct Report;
  using Units = std::vector<std::shared_ptr<Unit>>;

  // The actions, and what leads to them.
  void apply(life::Event event) KPK_REQUIRES(schedule_mutex);
  void perform(life::Action action) KPK_REQUIRES(schedule_mutex);
  void follow_wants(bool stops = false) KPK_REQUIRES(schedule_mutex);
  void rewind() KPK_REQUIRES(schedule_mutex);
  void queue() KPK_REQUIRES(schedule_mutex);
  std::shared_ptr<Attempt> make_attempt() KPK_REQUIRES(schedule_mutex);
  void drop(Attempt& attempt) KPK_REQUIRES(schedule_mutex);
  uint32_t rank() const KPK_REQUIRES(schedule_mutex) { return priority_ == Priority::kNeeded ? rank_ : 0; }
  void raise() KPK_REQUIRES(schedule_mutex);
  void want_pieces(std::optional<Want> want, bool stops) KPK_REQUIRES(schedule_mutex);
  void look_at_pieces() KPK_REQUIRES(schedule_mutex);
  void take_code(life::Event event, Entry entry) KPK_REQUIRES(schedule_mutex);
  void take_error(Error error) KPK_REQUIRES(schedule_mutex);
  void move_past(life::Step step) KPK_REQUIRES(schedule_mutex);
  void show() KPK_REQUIRES(schedule_mutex);

  // The steps, in unit_steps.cpp.
  void run(Attempt& attempt, Worker& worker) KPK_EXCLUDES(schedule_mutex);
  Report take_step(Attempt& attempt, Worker& worker) KPK_EXCLUDES(schedule_mutex);
  Entry read_local() const;
  Report compile(Attempt& attempt, Worker& worker) KPK_EXCLUDES(schedule_mutex);
  void hear(Attempt& attempt, Report& report) KPK_REQUIRES(schedule_mutex);
  void hear_of_no_code(const Attempt& attempt, Report& report) KPK_REQUIRES(schedule_mutex);
  bool accept_hit(const Entry& entry) KPK_REQUIRES(schedule_mutex);
  void adopt_pieces(std::vector<Recipe>& recipes) KPK_REQUIRES(schedule_mutex);

  Core& core_;
  const Recipe recipe_;
  const std::shared_ptr<UnitStatus> status_;
  std::atomic<bool> trusts_cache_ = true;

  life::Phase phase_ KPK_GUARDED_BY(schedule_mutex) = life::Phase::kIdle;
  life::Step step_ KPK_GUARDED_BY(schedule_mutex) = life::Step::kLocal;
  Entry entry_ KPK_GUARDED_BY(schedule_mutex);
  bool is_prepared_ KPK_GUARDED_BY(schedule_mutex) = false;

  std::array<unsigned, kPriorityCount> wants_ KPK_GUARDED_BY(schedule_mutex){};
  unsigned guesses_ KPK_GUARDED_BY(schedule_mutex) = 0;         ///< Those of the wants that are guesses,
  unsigned yielding_wants_ KPK_GUARDED_BY(schedule_mutex) = 0;  ///< and those for someday in the background.
  /// The highest want, as the phase knows it. Empty if there is none, or once waiting is over.
  std::optional<Priority> priority_ KPK_GUARDED_BY(schedule_mutex);
  uint64_t order_ KPK_GUARDED_BY(schedule_mutex) = 0;
  uint32_t rank_ KPK_GUARDED_BY(schedule_mutex) = UINT32_MAX;  ///< The lowest at which it has been needed.

  /// Those that are queued or running. The scheduler owns them.
  std::vector<Attempt*> attempts_ KPK_GUARDED_BY(schedule_mutex);
  Attempt* current_ KPK_GUARDED_BY(schedule_mutex) = nullptr;
  Clock::time_point last_miss_ KPK_GUARDED_BY(schedule_mutex);
  LeaseWait lease_wait_ KPK_GUARDED_BY(schedule_mutex);
  unsigned shortages_ KPK_GUARDED_BY(schedule_mutex) = 0;  ///< That its tasks have met one after the other.

  Units pieces_ KPK_GUARDED_BY(schedule_mutex);  ///< In the order of the link.
  std::optional<Want> want_of_pieces_ KPK_GUARDED_BY(schedule_mutex);
  std::weak_ptr<Unit> link_ KPK_GUARDED_BY(schedule_mutex);  ///< The unit whose piece this is.

  std::vector<std::weak_ptr<const Recipe>> requested_by_ KPK_GUARDED_BY(schedule_mutex);
  bool is_kept_ KPK_GUARDED_BY(schedule_mutex) = false;
};

/// One step of a unit, on an executor.
struct Unit::Attempt : Task {
  life::Step step = life::Step::kLocal;
  std::atomic<int> worker_id = 0;
};

/// What has come of an Attempt.
struct Unit::Report {
  Entry entry;
  bool is_compiled = false;
  bool is_leased_elsewhere = false;
  std::optional<std::vector<Recipe>> pieces;
  std::optional<Error> error;
};

}  // namespace kpk
