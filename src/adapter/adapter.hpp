#pragma once

#include "adapter/handles.hpp"
#include "adapter/load_request.hpp"
#include "adapter/prefetcher.hpp"
#include "adapter/report.hpp"
#include "loader/package.hpp"

namespace kpk::adapter {

/// The process's one adapter, behind the hooks. It is made at the program's first call and never destroyed.
/// Thread-safe.
class Adapter {
 public:
  static Adapter& get();
  /// Has it use the program's own engine. Throws if it is too late, or if the hooks are not in place.
  static void attach(std::shared_ptr<Engine> engine);
  /// Throws unless the hooks are in place.
  static void require_hooks();
  /// For a driver function with a signature that the hooks do not know, which they then cannot cover.
  static void stop_serving(const char* function);

  /// For when anything in the process asks for cuGetExportTable.
  static void note_private_access();

  /// Whether it has seen CUDA initialised in this process, and so may call the driver itself.
  static bool is_running();

  Handles& handles() { return handles_; }
  const Log& log() const { return engine_->log(); }

  // Around the program's cuInit.
  void before_init();
  void after_init();

  /// Loads the program's code, whole or split, or else has `by_driver` make the program's own call, which
  /// sets `handle`. `read` may throw.
  CUresult load(Api api, void*& handle, const std::function<LoadRequest()>& read, const LoadOptions& options,
                const std::function<CUresult()>& by_driver);
  /// After the program has unloaded it.
  void unload(TrackedModule& tracked);

  // As in ServedModule. The time counts as the program's wait.
  ServedModule::Place locate(ServedModule& module, std::string_view name);
  void load_all(ServedModule& module);
  /// The driver has failed a call about `tracked`, which may be null. Returns `result`.
  CUresult note_failure(const TrackedModule* tracked, CUresult result);
  /// The program has got hold of a kernel.
  void note_use(const TrackedModule& tracked, const char* kernel);

  /// Starts compiling for the libraries that are loaded now.
  std::unique_ptr<Warmup> warm_up(const Request& request, const std::vector<Device>& devices,
                                  Reporter::Listener listener);
  Profile configured_profile() const { return engine_->configured_profile(); }
  /// The progress and the report, as in the status file.
  std::string status_json();

 private:
  class WaitTimer;

  explicit Adapter(std::shared_ptr<Engine> engine);

  bool is_initialised();
  void identify(TrackedModule& tracked, const void* fatbin);
  std::optional<CUresult> handle_request(Api api, TrackedModule& tracked, const LoadRequest& request,
                                         const LoadOptions& options);
  CUresult serve(TrackedModule& tracked, const Module& module, const Decision& decision, CUcontext context,
                 const LoadOptions& options);
  bool steps_aside();
  void note_left(const std::string& module, const std::string& reason);
  void find_unreached() KPK_REQUIRES(mutex_);
  Report report();
  Annotation annotation();
  void finish();

  const std::shared_ptr<Engine> engine_;
  JobTable table_;
  Libraries libraries_;
  Usage usage_;
  Prefetcher prefetcher_;
  Handles handles_;
  std::atomic<int> process_ = 0;  ///< The one in which CUDA was initialised.
  std::atomic<bool> anticipated_ = false;
  std::atomic<bool> has_stepped_aside_ = false;

  Mutex mutex_;
  Report report_ KPK_GUARDED_BY(mutex_);
  uint64_t loads_surveyed_ KPK_GUARDED_BY(mutex_) = 0;
  /// With how many of their modules need a compiler.
  std::map<std::shared_ptr<Library>, size_t> with_old_runtime_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
