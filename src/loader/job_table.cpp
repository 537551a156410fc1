#include "loader/job_table.hpp"

namespace kpk {

JobTable::~JobTable() {
  Pool::Lock lock = Pool::get().lock();
  for (const auto& entry : jobs_) entry.second->close(lock);
  for (const auto& entry : jobs_) Pool::get().wait(lock, [&] { return entry.second->is_idle(lock); });
}

std::shared_ptr<Job> JobTable::find_or_add(CacheKey key, const std::function<Job::Spec()>& make_spec) {
  const std::lock_guard lock(mutex_);
  if (const auto found = jobs_.find(key); found != jobs_.end()) return found->second;
  return jobs_.emplace(key, std::make_shared<Job>(context_, make_spec())).first->second;
}

void JobTable::forget_unused() {
  const std::lock_guard lock(mutex_);
  // A queued or running attempt holds its job.
  std::erase_if(jobs_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

}  // namespace kpk
