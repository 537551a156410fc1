#include "compile/activity.hpp"

#include "support/thread.hpp"

namespace kpk {

Activity::State Activity::update(const std::function<Seconds()>& of_workers) {
  constexpr double kBusyCpus = 0.25;
  const Clock::time_point now = Clock::now();
  if (sampled_at_ && now - *sampled_at_ < kPeriod) return state_;
  // In this order: reading a thread's clock brings its part of the process's clock up to date.
  const Seconds workers = of_workers();
  const Seconds used = process_cpu_time() - workers;
  if (sampled_at_) state_ = used - used_ > kBusyCpus * (now - *sampled_at_) ? State::kBusy : State::kIdle;
  sampled_at_ = now;
  used_ = used;
  return state_;
}

}  // namespace kpk
