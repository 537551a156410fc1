// A unit's life, as two pure functions. They know no thread, lock or clock, and unit.hpp carries out what they say.
//
// A unit takes *steps* towards its code: it looks in the caches, and then compiles. Each step is one task on an
// executor. Its *phase* says where that task stands, or how the unit has ended. Everything that can happen to a unit is
// an *event*, and next() gives the new phase with the actions to take.
//
// docs/dev/architecture.md has the table of next(), and a test holds the two together.
#pragma once

#include <cstdint>
#include <vector>

namespace kpk::life {

enum class Step : uint8_t { kLocal, kRemote, kListPieces, kCompile };

/// The step that follows one which has found no code. A compile follows itself, as while another process has the lease.
Step step_after(Step step, bool has_remote, bool is_link);

enum class Phase : uint8_t {
  kIdle,       ///< Nobody wants it, and it has no task.
  kQueued,     ///< The task of its step has not started.
  kBlocked,    ///< Its step waits for its pieces, or for a thread of the application's to prepare it.
  kRunning,    ///< The task of its step has started.
  kFinishing,  ///< The same, but nobody wants it any more.
  kCached,
  kCompiled,
  kFaltered,  ///< It has failed for a cause that may pass.
  kFailed,
  kClosed,  ///< Its owner has gone.
};

enum class Event : uint8_t {
  kRequest,  ///< Somebody is about to want it.
  kWant,     ///< It has come to be wanted, or at another priority.
  kUnwant,   ///< Its last want has ended.
  kStop,     ///< Its last want has been cancelled.
  kBlock,    ///< Its step cannot be queued yet.
  kUnblock,  ///< That may have changed.
  kStart,    ///< Its task has started.
  kStarve,   ///< Its task cannot be given the priority at which it is wanted.
  kMiss,     ///< Its task has ended with neither code nor an error.
  kHit,      ///< A cache has given its code.
  kCompile,  ///< A compiler has given its code.
  kFalter,   ///< Its task, or a piece, has failed for a cause that may pass.
  kFail,     ///< The same for one that will not.
  kReject,   ///< The driver has refused its code.
  kClose,    ///< Its owner is going.
};

enum class Action : uint8_t {
  kRewind,    ///< Forget its error, and any miss that is no longer fresh.
  kQueue,     ///< Queue a task for its step. One that is running is left to race with that.
  kWithdraw,  ///< Take its task out of the queue.
  kRaise,     ///< Give its running task the priority at which it is wanted.
  kForward,   ///< Want its pieces as much as it is wanted itself while it is blocked, and otherwise not at all.
  kCancel,    ///< Withdraw or stop all its tasks, and those of its pieces.
  kDiscard,   ///< Drop its code, and read no cache from now on.
};

struct Transition {
  Phase phase;
  std::vector<Action> actions;  ///< In this order. Only the last may cause another event.
  bool operator==(const Transition&) const = default;
};

/// An event that means nothing in a phase leaves that as it is, with no action.
Transition next(Phase phase, Event event);

/// Whether waiting for it is over.
constexpr bool is_over(Phase phase) { return phase >= Phase::kCached; }

}  // namespace kpk::life
