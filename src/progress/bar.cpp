#include "progress/bar.hpp"

#include <algorithm>

#include "os/terminal.hpp"

namespace kpk {
namespace {

constexpr size_t kBarWidth = 20;
constexpr std::chrono::seconds kLineInterval{5};

}  // namespace

std::string bar_of(double fraction) {
  fraction = fraction > 0 ? std::min(fraction, 1.0) : 0;
  const auto filled = static_cast<size_t>(fraction * kBarWidth);
  const std::string percent = cat(static_cast<int>(fraction * 100));
  return cat('[', std::string(filled, '#'), std::string(kBarWidth - filled, '-'), "] ",
             std::string(3 - percent.size(), ' '), percent, '%');
}

std::string progress_bar(const Progress& progress) {
  const kpk_counts counts = all_work(progress);
  std::string line = cat(bar_of(progress.fraction), "  ", counts.done, '/', counts.total, " units");
  if (counts.cached > 0) line += cat(", ", counts.cached, " cached");
  if (counts.failed > 0) line += cat(", ", counts.failed, " failed");
  if (progress.elsewhere_count > 0) line += cat(", ", progress.elsewhere_count, " in other processes");
  if (progress.cancelled != 0) return line + ", cancelled";
  if (progress.done != 0) return cat(line, ", in ", format_duration(Seconds(progress.elapsed_seconds)));
  if (progress.paused != 0) return line + ", paused";
  return cat(line, ", ", format_duration(Seconds(progress.eta_seconds)), " left");
}

void BarPrinter::show(const Status& status) {
  const Progress& progress = status.progress;
  if (!is_in_view_ && progress.compiling_count + progress.elsewhere_count == 0) return;

  const std::string line = status.is_total_known ? "kpack: " + progress_bar(progress)
                                                 : cat("kpack: compiling on demand, ", all_work(progress).done,
                                                       " done (no profile, so no total)");
  const std::optional<unsigned> width = terminal_width();
  is_in_view_ = progress.done == 0;
  if (!is_in_view_ && status.adapter) {
    print_transient("");
  } else if (!is_in_view_) {
    print_line(line);
    last_line_.reset();
  } else if (width || !last_line_ || Clock::now() - *last_line_ >= kLineInterval) {
    const std::vector<std::string_view> names = compiling_names(progress);
    const std::string detailed = names.empty() ? line : cat(line, ": ", names[0]);
    width ? print_transient(printable(detailed, *width - 1)) : print_line(detailed);
    last_line_ = Clock::now();
  }
}

}  // namespace kpk
