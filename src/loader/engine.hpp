#pragma once

#include <map>
#include <memory>

#include "engine/producer.hpp"
#include "loader/ptx_source.hpp"
#include "loader/recorder.hpp"
#include "loader/settings.hpp"
#include "progress/publisher.hpp"

namespace kpk {

/// What stands behind a loader: its settings, log, caches and overall progress. Thread-safe. Making one starts no
/// thread and does not touch CUDA. It must outlive its jobs.
class Engine {
 public:
  explicit Engine(Settings settings, Scheduler& scheduler = Scheduler::of_process());
  /// Waits for its uploads and evictions. Afterwards nothing writes to its log.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  const Settings& settings() const { return settings_; }
  const Log& log() const { return log_; }
  Scheduler& scheduler() const { return scheduler_; }
  Producer& producer() { return producer_; }
  Cache& cache() { return producer_.cache(); }
  Tracker& tracker() { return *tracker_; }
  Publisher& publisher() { return publisher_; }
  Recorder& recorder() { return recorder_; }

  /// Those who use the same foreign image at the same time share one, and so scan it once.
  std::shared_ptr<PtxSource> source_for(Image image);
  ptx::Plan plan_for(const Image& image) { return source_for(image)->plan(); }

  /// What KPACK_PROFILE names. A file that cannot be read costs only a warning.
  Profile configured_profile() const;

  /// Call it after storing an entry: it has the uploads and any eviction done in the background.
  void schedule_upkeep() KPK_EXCLUDES(schedule_mutex);

  /// Loads the remote cache's plug-in, if there is one, so it is for the application's threads only. What the program's
  /// other replicas have used of this WorkingSet group is then fetched in the background.
  void open_remote(uint32_t group) KPK_EXCLUDES(schedule_mutex);
  /// The same before anything has missed, unless this disk has seen the program before.
  void fetch_ahead(uint32_t group) KPK_EXCLUDES(schedule_mutex);
  /// Tells the other replicas, in the background.
  void note_use(CacheKey key, uint32_t group) KPK_EXCLUDES(schedule_mutex);

  /// The first time only: most modules of a library share their faults.
  void warn_of_old_ptx(const Module& module, const Device& device, const Choice& choice);

 private:
  void run_upkeep() KPK_EXCLUDES(schedule_mutex);

  const Settings settings_;
  const Log log_;
  Scheduler& scheduler_;
  Producer producer_;
  Recorder recorder_;
  std::atomic<bool> has_warned_of_old_ptx_ = false;

  std::shared_ptr<Task> last_upkeep_ KPK_GUARDED_BY(schedule_mutex);
  unsigned unfinished_upkeeps_ KPK_GUARDED_BY(schedule_mutex) = 0;
  /// Work has come up while no further task could start. The first of those that are running goes round again.
  bool needs_another_upkeep_ KPK_GUARDED_BY(schedule_mutex) = false;

  Mutex sources_mutex_;
  std::map<Hash128, std::weak_ptr<PtxSource>> sources_ KPK_GUARDED_BY(sources_mutex_);
  size_t sweep_sources_at_ KPK_GUARDED_BY(sources_mutex_) = 0;

  const std::shared_ptr<Tracker> tracker_;
  Publisher publisher_;
};

}  // namespace kpk
