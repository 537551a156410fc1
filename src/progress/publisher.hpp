#pragma once

#include <map>

#include "base/log.hpp"
#include "progress/progress_text.hpp"
#include "progress/reporter.hpp"

namespace kpk {

/// Shows a loader's progress on standard error and in the status and metrics files. Thread-safe.
class Publisher {
 public:
  /// Each is empty for none. In it, "%p" stands for the process's ID.
  struct Files {
    std::string status;
    std::string metrics;
  };

  Publisher(Scheduler& scheduler, std::shared_ptr<Tracker> tracker, ProgressStyle style, Files files, Log log);

  bool writes_files() const { return !files_.status.empty() || !files_.metrics.empty(); }

  /// Starts its thread, if there is anywhere to publish. A failure costs a warning.
  void start();
  /// Shows the final state now and nothing after it. No other thread may be using the publisher.
  void end() { reporter_.reset(); }

  /// From now on every report carries what `source` gives.
  void annotate(std::function<Annotation()> source);
  /// From now on the status has the JSON that `source` gives under this name. `source` must take no lock.
  void add_section(const std::string& name, std::function<std::string()> source) {
    sections_[name] = std::move(source);
  }
  std::string status_json(const Progress& progress, const std::optional<Annotation>& annotation) const;
  /// Has a report made although no unit has changed.
  void republish();
  /// Writes the files now, and never again.
  void close_status_file();

 private:
  std::optional<Annotation> annotation();
  void write_status(const Progress& progress, const std::optional<Annotation>& annotation, bool is_last);

  Scheduler& scheduler_;
  const std::shared_ptr<Tracker> tracker_;
  const ProgressStyle style_;
  const Files files_;
  const Log log_;
  std::map<std::string, std::function<std::string()>> sections_;  ///< It changes only before start().

  Mutex mutex_;
  std::function<Annotation()> annotator_ KPK_GUARDED_BY(mutex_);
  bool is_status_closed_ KPK_GUARDED_BY(mutex_) = false;
  bool has_status_failed_ KPK_GUARDED_BY(mutex_) = false;

  std::atomic<bool> is_started_ = false;
  std::optional<Reporter> reporter_;
};

}  // namespace kpk
