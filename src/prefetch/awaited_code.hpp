// Whether a program that has a profile can be called ready before it has loaded the code which that names.
//
// A program may open its libraries long after CUDA has started, so a name that has matched nothing yet may still bring
// work. But it may as well be stale, or belong to code that is loaded only at the first request, which a server that is
// not ready never gets. So a name is awaited while the program is still at work on its start, and code from memory,
// which nothing could compile ahead, is not awaited at all. A user who knows better sets a time.
#pragma once

#include <set>

#include "engine/engine.hpp"
#include "package/profile.hpp"

namespace kpk {

/// It uses a timer, so it must live as long as the process. Thread-safe.
class AwaitedCode {
 public:
  /// With a `timeout`, every name is awaited for that long.
  AwaitedCode(Engine& engine, const Profile& profile, std::optional<std::chrono::seconds> timeout);

  /// CUDA has started.
  void start_clock();
  /// The line has matched a kernel.
  void note_match(const Selector& line);
  /// The library that the line names has been searched, with or without a match.
  void note_search(const Selector& line);

  /// No line is awaited any longer.
  void give_up() KPK_EXCLUDES(mutex_);

  /// The lines that have matched no kernel so far.
  size_t unknown_count() const;
  /// Those among them that hold back readiness.
  size_t awaited_count() const;

 private:
  void update_hold() KPK_REQUIRES(mutex_);
  void set_timer() KPK_REQUIRES(mutex_);
  void on_timer() KPK_EXCLUDES(mutex_);

  Engine& engine_;
  const std::optional<std::chrono::seconds> timeout_;

  mutable Mutex mutex_;
  std::set<std::string> unknown_ KPK_GUARDED_BY(mutex_);
  std::set<std::string> awaited_ KPK_GUARDED_BY(mutex_);
  Hold hold_ KPK_GUARDED_BY(mutex_);
  Hold timer_ KPK_GUARDED_BY(mutex_);
  Clock::time_point give_up_at_ KPK_GUARDED_BY(mutex_);
  Seconds cpu_time_ KPK_GUARDED_BY(mutex_){};  ///< The process's, when the timer was set.
  unsigned idle_looks_ KPK_GUARDED_BY(mutex_) = 0;
};

}  // namespace kpk
