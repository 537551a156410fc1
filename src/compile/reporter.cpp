#include "compile/reporter.hpp"

#include <tuple>
#include <utility>

namespace kpk {
namespace {

constexpr std::chrono::milliseconds kTick{100};
// With the tick, this keeps the gap between reports under a second.
constexpr std::chrono::milliseconds kHeartbeat{800};

auto essence(const Progress& p) {
  return std::tuple(p.needed.total, p.needed.done, p.background.total, p.background.done, p.compiling_count,
                    p.elsewhere_count, p.ready, p.done, p.paused);
}

}  // namespace

struct Reporter::State {
  std::shared_ptr<Tracker> tracker;
  Listener listener;
  Ending ending;
  // Guarded by the Pool's lock.
  bool stopping = false;
  bool ended = false;
};

Reporter::Reporter(std::shared_ptr<Tracker> tracker, Listener listener, Ending ending)
    : state_(std::make_shared<State>(State{std::move(tracker), std::move(listener), ending})),
      thread_("kpack-progress", [state = state_, own = &thread_] { run(*state, own); }) {}

Reporter::~Reporter() {
  Pool::Lock lock = Pool::get().lock();
  state_->stopping = true;
  Pool::get().announce_change(lock);
}

bool Reporter::has_more_to_say(Pool::Lock& /*lock*/) const { return !state_->ended && thread_.is_awaitable(); }

void Reporter::run(State& state, Thread* own) {
  Pool& pool = Pool::get();
  std::optional<Progress> last;
  Clock::time_point last_time;
  uint64_t news = 0;
  Pool::Lock lock = pool.lock();
  while (!pool.exiting(lock) && (!state.stopping || state.ending == Ending::kWithReport)) {
    const bool is_final = state.stopping;
    const uint64_t changes = pool.changes(lock);
    const bool has_news = std::exchange(news, state.tracker->news) != state.tracker->news;
    lock.unlock();
    const Progress progress = state.tracker->progress();
    const bool done = progress.done != 0;
    if (!last || has_news || essence(*last) != essence(progress) || (!done && Clock::now() - last_time >= kHeartbeat)) {
      last = progress;
      last_time = Clock::now();
      state.listener(progress);
    }
    lock.lock();
    if (is_final || (done && state.ending == Ending::kWhenDone)) break;
    if (done) pool.wait(lock, [&] { return state.stopping || pool.changes(lock) != changes; });
    // The end of the work is reported at once.
    const auto ends = [&] { return state.stopping || (!done && state.tracker->reached(lock, Tracker::Goal::kDone)); };
    pool.wait(lock, ends, Clock::now() + kTick);
  }
  // A program need not free its loader before it exits, and its ThreadSanitizer would report this thread.
  if (pool.exiting(lock) && !state.stopping) own->detach_self();
  state.ended = true;
  pool.announce_change(lock);
}

}  // namespace kpk
