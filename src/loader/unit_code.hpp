// From a unit of a module to the bytes that the driver is given.
#pragma once

#include "loader/loader.hpp"

namespace kpk {

/// How long a look-up may take.
class Timeout {
 public:
  static Timeout forever() { return {std::nullopt, false}; }
  /// It waits for no compile, no cache and no running kernel.
  static Timeout none() { return {Clock::time_point(), true}; }
  /// That bounds its wait for compiles. A load into the driver cannot be given up.
  static Timeout until(Deadline deadline) { return {deadline, false}; }

  Deadline deadline() const { return deadline_; }
  bool is_poll() const { return is_poll_; }
  Intent intent() const { return is_poll_ ? Intent::kPoll : Intent::kWait; }

 private:
  Timeout(Deadline deadline, bool is_poll) : deadline_(deadline), is_poll_(is_poll) {}

  Deadline deadline_;
  bool is_poll_;
};

/// What the driver is given for one unit.
struct UnitCode {
  SharedBytes bytes;
  std::optional<Cubin> cubin;  ///< Of the first architecture. Empty if only the driver can read the bytes.
  bool from_cache = false;
};

/// Waits for a recipe for each architecture, and joins their cubins. Throws the first error.
UnitCode wait_for_code(Engine& engine, const Recipes& recipes);

/// Has all the module's units compiled in parallel, for as long as the tickets are kept.
[[nodiscard]] std::vector<Ticket> request_all(const RoutedModule& module);

/// Somebody's wait for one unit. It can be taken up again after a timeout, and wants the unit meanwhile. For one thread
/// at a time; the module must outlive it.
class CodeRequest {
 public:
  /// With a `guessable`, idle cores compile guesses while the unit compiles.
  CodeRequest(Front& front, const RoutedModule& module, size_t unit, std::shared_ptr<Guessable> guessable,
              Intent intent);

  /// Empty if the deadline comes first. Throws the unit's error.
  std::optional<UnitCode> wait(Deadline deadline);
  /// The driver has refused what wait() gave.
  void reject_cached();

 private:
  Front& front_;
  const RoutedModule& module_;
  const size_t unit_;
  const Recipes recipes_;
  std::shared_ptr<Guessable> guessable_;  ///< Null once guessing has begun.
  std::vector<Ticket> tickets_;
  Hold guessing_;
};

}  // namespace kpk
