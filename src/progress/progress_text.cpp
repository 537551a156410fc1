#include "progress/progress_text.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "os/process.hpp"
#include "os/terminal.hpp"

namespace kpk {
namespace {

constexpr int kSchemaVersion = 1;
constexpr size_t kBarWidth = 20;
constexpr std::chrono::seconds kLineInterval{5};

std::vector<std::string_view> compiling_names(const Progress& progress) {
  const std::string_view buffer(progress.compiling, sizeof progress.compiling);
  return split(buffer.substr(0, buffer.find('\0')), "\n");
}

nlohmann::ordered_json to_json(const kpk_counts& counts) {
  return {{"total", counts.total}, {"done", counts.done}, {"cached", counts.cached}, {"failed", counts.failed}};
}

}  // namespace

kpk_counts all_work(const Progress& progress) {
  const kpk_counts& a = progress.needed;
  const kpk_counts& b = progress.background;
  return {a.total + b.total, a.done + b.done, a.cached + b.cached, a.failed + b.failed};
}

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

std::string progress_json(const Progress& progress, const std::optional<Annotation>& annotation) {
  nlohmann::ordered_json json{
      {"schema", kSchemaVersion},
      {"ready", progress.ready != 0 && (!annotation || annotation->may_be_ready)},
      {"done", progress.done != 0},
      {"paused", progress.paused != 0},
      {"cancelled", progress.cancelled != 0},
      {"fraction", progress.fraction},
      {"elapsed_seconds", progress.elapsed_seconds},
      {"eta_seconds", progress.eta_seconds},
      {"needed", to_json(progress.needed)},
      {"background", to_json(progress.background)},
      {"compiling", compiling_names(progress)},
      {"elsewhere", progress.elsewhere_count},
      {"compiled_after_ready", progress.compiled_after_ready},
      {"total_known", !annotation || annotation->total_known},
  };
  json["pid"] = process_id();
  json["process_start"] = process_start(process_id()).value_or(0);
  json["time"] = Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  if (annotation) json.update(nlohmann::ordered_json::parse(annotation->json));
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void ProgressPrinter::operator()(const Progress& progress, const std::optional<Annotation>& annotation) {
  if (style_ == ProgressStyle::kJson) print_line(progress_json(progress, annotation));
  if (style_ != ProgressStyle::kAuto || (!in_view_ && progress.compiling_count + progress.elsewhere_count == 0)) return;

  const bool has_total = !annotation || annotation->total_known;
  const std::string line =
      has_total ? "kpack: " + progress_bar(progress)
                : cat("kpack: compiling on demand, ", all_work(progress).done, " done (no profile, so no total)");
  const std::optional<unsigned> width = terminal_width();
  in_view_ = progress.done == 0;
  if (!in_view_ && annotation) {
    print_transient("");
  } else if (!in_view_) {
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
