#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "compile/job.hpp"
#include "compile/reporter.hpp"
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

  /// The image's own plan if it has a current one. Otherwise the PTX is scanned once, and the cache keeps
  /// the plan under the hash of the image as it is stored.
  ptx::Plan plan_for(const Image& image);

  /// What KPACK_PROFILE names. A file that cannot be read costs only a warning.
  Profile configured_profile() const;

  /// Call before giving the pool work: from then on progress is shown, if the settings ask for it.
  void show_progress();
  /// Shows the final state now and nothing after it. No other thread may be using the engine.
  void end_progress() { reporter_.reset(); }

 private:
  Settings settings_;
  std::shared_ptr<JobContext> context_;
  std::once_flag reporter_started_;
  std::optional<Reporter> reporter_;
};

}  // namespace kpk
