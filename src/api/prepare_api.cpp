// kpk_prepare() shows the work of the adapter and of every package as one, though each may have a loader of its own.
#include <algorithm>
#include <thread>

#include "api/boundary.hpp"
#include "api/served_progress.hpp"
#include "loader/open_packages.hpp"

using namespace kpk;

namespace {

void add_needed(const Progress& part, Progress& sum) {
  const kpk_counts& needed = part.needed;
  if (needed.total == 0) return;
  const auto total = static_cast<double>(needed.total);
  const auto left = static_cast<double>(needed.total - needed.done);
  // A part's own fraction and time cover its background work too.
  const auto others_left = static_cast<double>(part.background.total - part.background.done);
  const double fraction = part.background.total > 0 ? 1 - left / total : part.fraction;
  const auto before = static_cast<double>(sum.needed.total);
  sum.fraction = (sum.fraction * before + fraction * total) / (before + total);
  if (left > 0) sum.eta_seconds += part.eta_seconds * left / (left + others_left);
  sum.elapsed_seconds = std::max(sum.elapsed_seconds, part.elapsed_seconds);
  sum.needed = {sum.needed.total + needed.total, sum.needed.done + needed.done, sum.needed.cached + needed.cached,
                sum.needed.failed + needed.failed};
  sum.elsewhere_count += part.elsewhere_count;
  if (sum.compiling_count == 0) std::ranges::copy(part.compiling, sum.compiling);
  sum.compiling_count += part.compiling_count;
}

/// Empty while the total is not yet known.
std::optional<Progress> prepare_all() {
  Progress sum{.size = sizeof sum};
  const std::optional<Status> served = prepare_adapter();
  if (served) add_needed(served->progress, sum);
  OpenPackages::of_process().for_each([&](Package& package) { add_needed(package.prepare(), sum); });
  if (served && served->is_searching) return std::nullopt;
  sum.done = sum.needed.done == sum.needed.total ? 1 : 0;
  sum.ready = sum.done != 0 && sum.needed.failed == 0 ? 1 : 0;
  if (sum.done != 0) sum.fraction = 1;
  return sum;
}

}  // namespace

kpk_status kpk_prepare(int64_t timeout_ms, kpk_progress* progress) {
  return guarded([&] {
    constexpr std::chrono::milliseconds kBetweenLooks{2};
    checked_size(progress, "progress");
    const Deadline deadline = deadline_after(timeout_ms);
    for (;; std::this_thread::sleep_for(kBetweenLooks)) {
      const std::optional<Progress> now = prepare_all();
      if (!now || (now->done == 0 && (!deadline || Clock::now() < *deadline))) continue;
      write_sized(progress, *now, "progress");
      return now->done != 0 ? KPK_OK : KPK_NOT_READY;
    }
  });
}
