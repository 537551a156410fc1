#include "engine/reporter.hpp"

#include <tuple>
#include <utility>

#include "engine/scheduler.hpp"

namespace kpk {
namespace {

constexpr std::chrono::milliseconds kTick{100};
// With the tick, this keeps the gap between reports under a second.
constexpr std::chrono::milliseconds kLongestSilence{800};

/// A report is due when this changes.
auto change_key(const Progress& p, uint64_t revision) {
  return std::tuple(p.needed.total, p.needed.done, p.background.total, p.background.done, p.compiling_count,
                    p.elsewhere_count, p.ready, p.done, p.paused, revision);
}

}  // namespace

Status measure(Tracker& tracker) {
  Lock lock(schedule_mutex);
  Tracker::Measurement measurement = tracker.measure(Clock::now(), Scheduler::of_process().compute().background_jobs());
  lock.unlock();
  return std::move(measurement).with_names();
}

/// Shared with the thread, which outlives the reporter if a listener destroys that.
struct Reporter::State {
  std::shared_ptr<Tracker> tracker;
  Listener listener;
  Ending ending;
  bool stopping KPK_GUARDED_BY(schedule_mutex) = false;
  bool ended KPK_GUARDED_BY(schedule_mutex) = false;
};

Reporter::Reporter(std::shared_ptr<Tracker> tracker, Listener listener, Ending ending)
    : state_(std::make_shared<State>(State{std::move(tracker), std::move(listener), ending})),
      thread_("kpack-progress", [state = state_, own = &thread_] { run(*state, own); }) {}

Reporter::~Reporter() {
  const Lock lock(schedule_mutex);
  state_->stopping = true;
  Scheduler::of_process().announce_change();
}

bool Reporter::has_more_to_say() const { return !state_->ended && thread_.is_awaitable(); }

void Reporter::run(State& state, Thread* own) {
  Scheduler& scheduler = Scheduler::of_process();
  std::optional<decltype(change_key({}, 0))> last_key;
  Clock::time_point last_time;
  Lock lock(schedule_mutex);
  while (!scheduler.is_exiting() && (!state.stopping || state.ending == Ending::kWithReport)) {
    const bool is_final = state.stopping;
    const uint64_t seen = scheduler.revision();
    const uint64_t revision = state.tracker->revision;
    lock.unlock();
    const Status status = measure(*state.tracker);
    const Progress& progress = status.progress;
    const bool done = progress.done != 0;
    if (last_key != change_key(progress, revision) || (!done && Clock::now() - last_time >= kLongestSilence)) {
      last_key = change_key(progress, revision);
      last_time = Clock::now();
      state.listener(status);
    }
    lock.lock();
    if (is_final || (done && state.ending == Ending::kWhenDone)) break;
    if (done)
      scheduler.observe([&]() KPK_REQUIRES(schedule_mutex) { return state.stopping || scheduler.revision() != seen; });
    // The end of the work is reported at once.
    const auto ends = [&]() KPK_REQUIRES(schedule_mutex) {
      return state.stopping || (!done && state.tracker->has_reached(Goal::kDone));
    };
    scheduler.observe(ends, Clock::now() + kTick);
  }
  // A program need not free its loader before it exits, and its ThreadSanitizer would report a thread that nobody
  // joins.
  if (scheduler.is_exiting() && !state.stopping) own->detach_self();
  state.ended = true;
  scheduler.announce_change();
}

}  // namespace kpk
