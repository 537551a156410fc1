#include "api/boundary.hpp"

using namespace kpk;

namespace {

Warmup& warmup_of(kpk_warmup* warmup) { return *required(warmup, "warmup")->warmup; }

Deadline deadline_after(int64_t timeout_ms) {
  // Beyond a century the clock's arithmetic would overflow.
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
  if (timeout_ms < 0 || timeout_ms > kLongest.count()) return std::nullopt;
  return Clock::now() + std::chrono::milliseconds(timeout_ms);
}

}  // namespace

void kpk_warmup_retain(kpk_warmup* warmup) { retain(warmup); }

void kpk_warmup_release(kpk_warmup* warmup) { release(warmup); }

kpk_status kpk_warmup_get_progress(kpk_warmup* warmup, kpk_progress* progress) {
  return guarded_poll([&] { write_sized(progress, warmup_of(warmup).progress(), "progress"); });
}

kpk_status kpk_warmup_wait(kpk_warmup* warmup, kpk_goal goal, int64_t timeout_ms) {
  return guarded([&] {
    const Tracker::Goal until = goal == KPK_UNTIL_READY ? Tracker::Goal::kReady : Tracker::Goal::kDone;
    if (!warmup_of(warmup).wait(until, deadline_after(timeout_ms))) return KPK_NOT_READY;
    warmup_of(warmup).throw_errors(until);
    return KPK_OK;
  });
}

kpk_status kpk_warmup_pause(kpk_warmup* warmup) {
  return guarded([&] { warmup_of(warmup).pause(); });
}

kpk_status kpk_warmup_resume(kpk_warmup* warmup) {
  return guarded([&] { warmup_of(warmup).resume(); });
}

kpk_status kpk_warmup_cancel(kpk_warmup* warmup) {
  return guarded([&] { warmup_of(warmup).cancel(); });
}
