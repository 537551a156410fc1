#include "loader/job_table.hpp"

namespace kpk {

JobTable::~JobTable() {
  const Lock lock(schedule_mutex);
  guesser_.close();
  for (const auto& entry : jobs_) entry.second->close();
  for (const auto& entry : jobs_)
    engine_.scheduler().wait([&]() KPK_REQUIRES(schedule_mutex) { return entry.second->is_idle(); });
}

std::shared_ptr<Job> JobTable::find_or_add(UnitSpec unit, int ordinal) {
  const CacheKey key = unit.key;
  const Lock lock(mutex_);
  if (const auto found = jobs_.find(key); found != jobs_.end()) return found->second;
  return jobs_.emplace(key, std::make_shared<Job>(engine_, std::move(unit), ordinal)).first->second;
}

void JobTable::forget_unused() {
  const Lock lock(mutex_);
  // A queued or running attempt holds its job.
  std::erase_if(jobs_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

}  // namespace kpk
