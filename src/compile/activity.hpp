#pragma once

#include <functional>
#include <optional>

#include "support/quantity.hpp"

namespace kpk {

/// Whether the program's own threads are at work, going by the CPU time that the workers do not account for.
class Activity {
 public:
  enum class State { kUnknown, kIdle, kBusy };
  static constexpr std::chrono::milliseconds kPeriod{100};

  /// Takes a sample if one is due. `of_workers` gives the CPU time of all workers so far.
  State update(const std::function<Seconds()>& of_workers);

 private:
  State state_ = State::kUnknown;
  std::optional<Clock::time_point> sampled_at_;
  Seconds used_{};
};

}  // namespace kpk
