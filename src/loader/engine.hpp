#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "compile/job.hpp"
#include "compile/reporter.hpp"
#include "loader/ptx_source.hpp"
#include "loader/recorder.hpp"
#include "loader/settings.hpp"
#include "package/module.hpp"
#include "package/profile.hpp"

namespace kpk {

/// What stands behind a loader: its settings, log, cache and overall progress. Thread-safe. Making one
/// starts no thread and does not touch CUDA.
class Engine {
 public:
  explicit Engine(Settings settings);

  const Settings& settings() const { return settings_; }
  const Log& log() const { return context_->log; }
  const std::shared_ptr<JobContext>& context() const { return context_; }

  /// Those who use the same foreign image at the same time share one, and so scan it once.
  std::shared_ptr<PtxSource> source_for(const Image& image);
  ptx::Plan plan_for(const Image& image) { return source_for(image)->plan(); }

  /// What KPACK_PROFILE names. A file that cannot be read costs only a warning.
  Profile configured_profile() const;

  /// Call before giving the pool work: from then on progress is shown, if the settings ask for it.
  void show_progress();
  /// Shows the final state now and nothing after it. No other thread may be using the engine.
  void end_progress() { reporter_.reset(); }
  /// From now on every report carries what `source` gives.
  void annotate_progress(std::function<Annotation()> source);
  /// Has a report made although no unit has changed.
  void announce_news();
  /// Writes the status file now, and never again.
  void close_status_file();

  Recorder& recorder() { return recorder_; }

  /// The first time only: most modules of a library share their faults.
  void warn_of_old_ptx(const Module& module, const Device& device, const Choice& choice);

 private:
  std::optional<Annotation> annotation();
  void write_status(const Progress& progress, const std::optional<Annotation>& annotation, bool is_last);

  Settings settings_;
  std::shared_ptr<JobContext> context_;
  Recorder recorder_;
  std::atomic<bool> warned_of_old_ptx_ = false;

  std::mutex sources_mutex_;
  std::map<Hash128, std::weak_ptr<PtxSource>> sources_;
  size_t sweep_sources_at_ = 0;

  std::mutex status_mutex_;
  std::function<Annotation()> annotator_;
  bool status_closed_ = false;
  bool status_failed_ = false;

  std::once_flag reporter_started_;
  std::optional<Reporter> reporter_;
};

}  // namespace kpk
