#include "engine/unit_life.hpp"

#include <optional>

namespace kpk::life {
namespace {

using enum Action;
using Row = std::optional<Transition>;

Row from_idle(Event event) {
  if (event == Event::kRequest) return {{Phase::kIdle, {kRewind}}};
  if (event == Event::kWant) return {{Phase::kQueued, {kQueue}}};
  return std::nullopt;
}

Row from_queued(Event event) {
  if (event == Event::kWant) return {{Phase::kQueued, {kWithdraw, kQueue}}};
  if (event == Event::kUnwant) return {{Phase::kIdle, {kWithdraw}}};
  if (event == Event::kBlock) return {{Phase::kBlocked, {kForward}}};
  if (event == Event::kStart) return {{Phase::kRunning}};
  return std::nullopt;
}

Row from_blocked(Event event) {
  if (event == Event::kWant) return {{Phase::kBlocked, {kForward}}};
  if (event == Event::kUnwant) return {{Phase::kIdle, {kForward}}};
  if (event == Event::kUnblock) return {{Phase::kQueued, {kForward, kQueue}}};
  return std::nullopt;
}

Row from_running(Event event) {
  if (event == Event::kWant) return {{Phase::kRunning, {kRaise}}};
  if (event == Event::kUnwant) return {{Phase::kFinishing}};
  if (event == Event::kStarve || event == Event::kMiss) return {{Phase::kQueued, {kQueue}}};
  return std::nullopt;
}

Row from_finishing(Event event) {
  if (event == Event::kWant) return {{Phase::kRunning, {kRaise}}};
  if (event == Event::kMiss) return {{Phase::kIdle}};
  return std::nullopt;
}

/// The events that are the same in every phase which has work under way.
Row from_any_at_work(Event event) {
  if (event == Event::kStop) return {{Phase::kIdle, {kCancel}}};
  // The other pieces of a link are left to finish, since they serve its next try.
  if (event == Event::kFalter) return {{Phase::kFaltered, {kForward, kCancel}}};
  if (event == Event::kFail) return {{Phase::kFailed, {kForward, kCancel}}};
  return std::nullopt;
}

/// Code is welcome from any task, even one that has been stopped or overtaken.
Row from_any_without_code(Event event) {
  if (event == Event::kHit) return {{Phase::kCached, {kCancel}}};
  if (event == Event::kCompile) return {{Phase::kCompiled, {kCancel}}};
  if (event == Event::kClose) return {{Phase::kClosed, {kCancel}}};
  return std::nullopt;
}

Row own_row(Phase phase, Event event) {
  switch (phase) {
    case Phase::kIdle:
      return from_idle(event);
    case Phase::kQueued:
      return from_queued(event);
    case Phase::kBlocked:
      return from_blocked(event);
    case Phase::kRunning:
      return from_running(event);
    case Phase::kFinishing:
      return from_finishing(event);
    case Phase::kCached:
      return event == Event::kReject ? Row({Phase::kIdle, {kDiscard}}) : std::nullopt;
    case Phase::kFaltered:
      return event == Event::kRequest ? Row({Phase::kIdle, {kRewind}}) : std::nullopt;
    case Phase::kCompiled:
    case Phase::kFailed:
    case Phase::kClosed:
      break;
  }
  return std::nullopt;
}

}  // namespace

Step step_after(Step step, bool has_remote, bool is_link) {
  if (step == Step::kLocal && has_remote) return Step::kRemote;
  return step < Step::kListPieces && is_link ? Step::kListPieces : Step::kCompile;
}

Transition next(Phase phase, Event event) {
  Row row = own_row(phase, event);
  if (!row && !is_over(phase) && phase != Phase::kIdle) row = from_any_at_work(event);
  if (!row && !is_over(phase)) row = from_any_without_code(event);
  return row.value_or(Transition{phase});
}

}  // namespace kpk::life
