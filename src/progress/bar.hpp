// A status for people.
#pragma once

#include "progress/status.hpp"

namespace kpk {

/// "[########------------]  42%".
std::string bar_of(double fraction);

/// "[########------------]  42%  17/40 units, 3 cached, 12.0 s left".
std::string progress_bar(const Progress& progress);

/// Shows progress on standard error: a bar on a terminal, and elsewhere a line now and then. It shows nothing while
/// every unit comes from the cache. Under the adapter, work comes in many short bursts, whose ends are not shown.
class BarPrinter {
 public:
  void show(const Status& status);

 private:
  bool is_in_view_ = false;
  std::optional<Clock::time_point> last_line_;
};

}  // namespace kpk
