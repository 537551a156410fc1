#include "loader/upgrade.hpp"

#include <algorithm>

namespace kpk {

Upgrade::Upgrade(Engine& engine, const RoutedModule& ptx, const Image& sass)
    : engine_(engine), ptx_(ptx), sass_(read_cubin(sass.code.read())), decisions_(ptx.unit_count()) {}

bool Upgrade::covers(std::string_view name) {
  // The SASS may have kernels that the PTX lacks.
  const std::optional<size_t> unit =
      sass_.find_kernel(name) != nullptr ? ptx_.find_unit(name) : ptx_.unit_to_search(name);
  return unit && covers(*unit);
}

bool Upgrade::covers(size_t unit) {
  Lock lock(mutex_);
  if (decisions_[unit]) return *decisions_[unit];
  lock.unlock();

  // SASS from other PTX may share its variables among other kernels than the plan says.
  const bool all_or_none = sass_.virtual_arch != ptx_.image().arch.number && !sass_.variables.empty();
  const size_t first = all_or_none ? 0 : unit;
  const size_t end = all_or_none ? ptx_.unit_count() : unit + 1;
  Jobs missing;
  for (size_t i = first; i < end; ++i) {
    // A unit that a warm-up has only just compiled waits for the next start too.
    std::ranges::copy_if(ptx_.jobs(i), std::back_inserter(missing),
                         [](const auto& job) { return !job->is_available() || !job->came_from_cache(); });
  }
  if (!missing.empty()) missing[0]->prepare();
  engine_.publisher().start();

  lock.lock();
  if (decisions_[unit]) return *decisions_[unit];
  wanted_.add(missing, Priority::kBackground);
  std::fill(decisions_.begin() + first, decisions_.begin() + end, missing.empty());
  return missing.empty();
}

}  // namespace kpk
