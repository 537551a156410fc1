#include "api/boundary.hpp"

using namespace kpk;

namespace {

Warmup& warmup_of(kpk_warmup* warmup) { return *required(warmup, "warmup")->warmup; }

}  // namespace

void kpk_warmup_retain(kpk_warmup* warmup) { retain(warmup); }

void kpk_warmup_release(kpk_warmup* warmup) { release(warmup); }

kpk_status kpk_warmup_get_progress(kpk_warmup* warmup, kpk_progress* progress) {
  return guarded_poll([&] { write_sized(progress, warmup_of(warmup).progress(), "progress"); });
}

kpk_status kpk_warmup_wait(kpk_warmup* warmup, kpk_goal goal, int64_t timeout_ms) {
  return guarded([&] {
    const Goal until = goal == KPK_UNTIL_READY ? Goal::kReady : Goal::kDone;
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
