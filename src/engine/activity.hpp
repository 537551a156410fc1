#pragma once

#include <functional>
#include <optional>

#include "base/quantity.hpp"

namespace kpk {

/// Whether the program's own threads are at work.
class Activity {
 public:
  enum class State { kUnknown, kIdle, kBusy };
  static constexpr std::chrono::milliseconds kPeriod{100};

  /// Takes a sample if one is due. `program_time` gives the CPU time of the program's own threads so far.
  State update(Clock::time_point now, const std::function<Seconds()>& program_time);

 private:
  State state_ = State::kUnknown;
  std::optional<Clock::time_point> sampled_at_;
  Seconds used_{};
};

}  // namespace kpk
