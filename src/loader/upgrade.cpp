#include "loader/upgrade.hpp"

#include <algorithm>

namespace kpk {

Upgrade::Upgrade(const RoutedModule& ptx, const Image& sass)
    : engine_(ptx.workspace().engine()), ptx_(ptx), sass_(read_cubin(sass.code.read())), decisions_(ptx.unit_count()) {}

bool Upgrade::decide(std::string_view name) {
  // The SASS may have kernels that the PTX lacks.
  const std::optional<size_t> unit =
      sass_.find_kernel(name) != nullptr ? ptx_.find_unit(name) : ptx_.unit_to_search(name);
  return unit && decide(*unit);
}

bool Upgrade::decide(size_t unit) {
  Lock lock(mutex_);
  if (decisions_[unit]) return *decisions_[unit];
  lock.unlock();

  // SASS from other PTX may share its variables among other kernels than the plan says.
  const bool all_or_none = sass_.virtual_arch != ptx_.image().arch.number && !sass_.variables.empty();
  const size_t first = all_or_none ? 0 : unit;
  const size_t end = all_or_none ? ptx_.unit_count() : unit + 1;
  // A unit that a warm-up has only just compiled waits for the next start too.
  const auto is_missing = [&](const SharedRecipe& recipe) {
    return engine_.inspect(*recipe).state == UnitStatus::State::kCompiled ||
           !engine_.has_code(*recipe, Engine::Check::kIsSound);
  };
  Recipes missing;
  for (size_t i = first; i < end; ++i) std::ranges::copy_if(ptx_.recipes(i), std::back_inserter(missing), is_missing);
  std::vector<Ticket> tickets = engine_.request(missing, Priority::kBackground, Intent::kSomeday);
  engine_.start_reporting();

  lock.lock();
  if (decisions_[unit]) return *decisions_[unit];
  std::ranges::move(tickets, std::back_inserter(tickets_));
  std::fill(decisions_.begin() + first, decisions_.begin() + end, missing.empty());
  return missing.empty();
}

}  // namespace kpk
