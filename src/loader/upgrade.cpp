#include "loader/upgrade.hpp"

#include <algorithm>

#include "binary/cubin.hpp"

namespace kpk {

Upgrade::Upgrade(Engine& engine, JobTable& jobs, const Module& module, const Device& device, Choice choice)
    : engine_(engine), routed_(engine, jobs, module, device, choice), decisions_(routed_.unit_count()) {
  // SASS from other PTX may share its variables among other kernels than the plan says.
  const Cubin sass = read_cubin(choose_route(module, device, engine.settings().rules).image->code.read());
  all_or_none_ = sass.virtual_arch != choice.image->arch.number && !sass.variables.empty();
}

bool Upgrade::covers(std::string_view name) {
  const std::optional<size_t> unit = routed_.find_unit(name);
  if (!unit) return false;
  const std::lock_guard lock(mutex_);
  if (decisions_[*unit]) return *decisions_[*unit];

  const size_t first = all_or_none_ ? 0 : *unit;
  const size_t end = all_or_none_ ? decisions_.size() : *unit + 1;
  bool is_ready = true;
  for (size_t i = first; i < end; ++i) {
    const std::shared_ptr<Job> job = routed_.job(i);
    // One that a warm-up has only just compiled waits for the next start too.
    if (job->is_available() && job->came_from_cache()) continue;
    is_ready = false;
    wanted_.add({job}, Priority::kBackground);
  }
  std::fill(decisions_.begin() + first, decisions_.begin() + end, is_ready);
  engine_.publisher().start();
  return is_ready;
}

}  // namespace kpk
