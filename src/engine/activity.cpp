#include "engine/activity.hpp"

namespace kpk {

Activity::State Activity::update(Clock::time_point now, const std::function<Seconds()>& program_time) {
  constexpr double kBusyCpus = 0.25;
  if (sampled_at_ && now - *sampled_at_ < kPeriod) return state_;
  const Seconds used = program_time();
  if (sampled_at_) state_ = used - used_ > kBusyCpus * (now - *sampled_at_) ? State::kBusy : State::kIdle;
  sampled_at_ = now;
  used_ = used;
  return state_;
}

}  // namespace kpk
