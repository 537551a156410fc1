#include "progress/publisher.hpp"

#include <utility>

#include "os/files.hpp"
#include "os/process.hpp"
#include "progress/metrics.hpp"

namespace kpk {

Publisher::Publisher(Scheduler& scheduler, std::shared_ptr<Tracker> tracker, ProgressStyle style, Files files, Log log)
    : scheduler_(scheduler),
      tracker_(std::move(tracker)),
      style_(style),
      files_(std::move(files)),
      log_(std::move(log)) {}

void Publisher::start() {
  if ((style_ == ProgressStyle::kOff && !writes_files()) || is_started_.exchange(true)) return;
  const auto show = [this, printer = ProgressPrinter(style_)](const Progress& progress) mutable {
    const std::optional<Annotation> more = annotation();
    printer(progress, more);
    write_status(progress, more, false);
  };
  try {
    reporter_.emplace(scheduler_, tracker_, show, Reporter::Ending::kWithReport);
  } catch (const Error& error) {
    log_.warn("no progress is shown: ", error.what());
  }
}

void Publisher::annotate(std::function<Annotation()> source) {
  const Lock lock(mutex_);
  annotator_ = std::move(source);
}

std::optional<Annotation> Publisher::annotation() {
  Lock lock(mutex_);
  const std::function<Annotation()> source = annotator_;
  lock.unlock();
  return source ? std::optional(source()) : std::nullopt;
}

std::string Publisher::status_json(const Progress& progress, const std::optional<Annotation>& annotation) const {
  std::string json = progress_json(progress, annotation);
  for (const auto& [name, source] : sections_) json.insert(json.size() - 1, cat(",\"", name, "\":", source()));
  return json;
}

void Publisher::republish() {
  const Lock lock(schedule_mutex);
  ++tracker_->revision;
  scheduler_.announce_change();
}

void Publisher::write_status(const Progress& progress, const std::optional<Annotation>& annotation, bool is_last) {
  const Lock lock(mutex_);
  if (!writes_files() || is_status_closed_) return;
  is_status_closed_ = is_last;
  const auto write = [&](const char* setting, const std::string& pattern, const auto& make_text) KPK_REQUIRES(mutex_) {
    if (pattern.empty()) return;
    try {
      const std::string path = replace_all(pattern, "%p", cat(process_id()));
      const std::optional<std::string> file = follow_to_file(path);
      if (file) make_directories(parent_path(*file), Access::kDefault);
      file ? replace_file(*file, make_text(), Access::kDefault) : write_to_stream(path, make_text());
    } catch (const Error& error) {
      if (!std::exchange(has_status_failed_, true)) log_.warn("no ", setting, ": ", error.what());
    }
  };
  const std::string status = status_json(progress, annotation);
  write("KPACK_METRICS_FILE", files_.metrics, [&] { return metrics_of(status); });
  write("KPACK_STATUS_FILE", files_.status, [&] { return status + '\n'; });
}

void Publisher::close_status_file() { write_status(tracker_->progress(), annotation(), true); }

}  // namespace kpk
