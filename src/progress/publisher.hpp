#pragma once

#include "base/log.hpp"
#include "os/mutex.hpp"
#include "os/per_process.hpp"
#include "progress/bar.hpp"

namespace kpk {

enum class ProgressStyle { kOff, kAuto, kJson };

/// Shows a loader's status on standard error and in the status and metrics files. It has no thread. Thread-safe,
/// but only one thread at a time may call publish().
class Publisher {
 public:
  /// Each is empty for none. In it, "%p" stands for the process's ID.
  struct Files {
    std::string status;
    std::string metrics;
  };

  Publisher(ProgressStyle style, Files files, Log log)
      : style_(style), files_(std::move(files)), log_(std::move(log)) {}

  bool writes_files() const { return !files_.status.empty() || !files_.metrics.empty(); }
  bool has_readers() const { return style_ != ProgressStyle::kOff || writes_files(); }

  /// Returns false if a shortage has kept it from writing a file, so that it is worth calling again. Any other failure
  /// costs one warning.
  bool publish(const Status& status);
  /// Writes the files now, and never again.
  void close_files(const Status& status);

  /// For a program that draws one of its own.
  void hide_bar() { is_bar_hidden_ = true; }

 private:
  std::atomic<bool> is_bar_hidden_ = false;
  /// A fork may find a parent's thread in the middle of a report.
  struct Output {
    BarPrinter bar;
    Mutex mutex;
    bool is_closed KPK_GUARDED_BY(mutex) = false;
    bool has_warned KPK_GUARDED_BY(mutex) = false;
  };

  bool write_files(Output& output, const Status& status) const KPK_REQUIRES(output.mutex);

  const ProgressStyle style_;
  const Files files_;
  const Log log_;
  PerProcess<Output> output_;
};

}  // namespace kpk
