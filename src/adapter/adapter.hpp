#pragma once

#include "adapter/cuda11/blank_tables.hpp"
#include "adapter/cuda11/old_runtimes.hpp"
#include "adapter/handles.hpp"
#include "adapter/load_ahead.hpp"
#include "adapter/modules/load_recorder.hpp"
#include "adapter/nvrtc_calls.hpp"
#include "loader/package.hpp"
#include "prefetch/prefetcher.hpp"
#include "progress/adapter_report.hpp"

namespace kpk::adapter {

/// The process's one adapter, behind the hooks. It is made at the program's first call and never destroyed.
/// Thread-safe.
class Adapter {
 public:
  static Adapter& get();
  /// Has it use the program's own loader. Throws if it is too late, or if the hooks are not in place.
  static void attach(std::shared_ptr<Loader> loader);
  /// Throws unless the hooks are in place.
  static void require_hooks();
  /// Whether it has seen CUDA initialised in this process, and so may call the driver itself.
  static bool is_running();

  /// Asking does not make the adapter.
  static const Settings& settings();

  Handles& handles() { return handles_; }
  LoadAhead& load_ahead() { return load_ahead_; }
  OldRuntimes& old_runtimes() { return old_runtimes_; }
  BlankTables& blank_tables() { return blank_tables_; }
  NvrtcCalls& nvrtc_calls() { return nvrtc_calls_; }
  const Log& log() const { return loader_->log(); }

  // Around the program's cuInit.
  void before_init();
  void after_init();

  /// Loads the program's code, whole or split, or else has `by_driver` make the program's own call, which
  /// sets `handle`. `read` may throw.
  CUresult load(Api api, void*& handle, const std::function<LoadRequest()>& read, const LoadOptions& options,
                const std::function<CUresult()>& by_driver);
  /// After the program has unloaded it.
  void unload(TrackedModule& tracked);
  /// Drops what is known of a context that the program has destroyed or reset.
  void forget(CUcontext ended);
  /// For one that the adapter has loaded in the program's place.
  void unload_library(void* library);
  /// The relocatable cubin of an input of the driver's linker, or nothing if the driver is to have the input itself.
  std::optional<std::string> compile_piece(const std::function<LoadRequest()>& read);
  /// Empty if the modules of CUDA 11 runtimes may be given shells.
  std::string why_no_shells();

  // As in ServedModule. The time counts as the program's wait.
  ServedModule::Place locate(ServedModule& module, std::string_view name);
  ServedModule::Place locate(DataModules& data, std::string_view name, CUcontext context);
  bool settle_separate_variables(ServedModule& module, std::string_view kernel);
  /// For `caller`, which asks about `context`. That may be null.
  ServedModule::Place locate_variable(const std::shared_ptr<TrackedModule>& split, std::string_view name,
                                      CUcontext context, const void* caller);
  /// Loads the code that a variable of a device link needs, as DataModules::needs_of() says.
  ServedModule::Place load_code_of(TrackedModule& split, std::string_view variable, CUcontext context);
  void load_all(ServedModule& module);
  /// The driver has failed a call about `tracked`, which may be null. Returns `result`.
  CUresult note_failure(const TrackedModule* tracked, CUresult result);
  /// The program has been given a deferred handle for one more kernel.
  void note_deferred() { ++deferred_; }
  /// The program has got hold of a kernel of the driver's, which it may launch from now on.
  void note_kernel_given() { has_given_kernel_ = true; }
  /// As note_kernel_given(), for a tracked module. It also records and remembers the kernel.
  void note_use(const TrackedModule& tracked, const char* kernel);
  /// Keep the result while the driver loads `name`, so that a load that is held up is reported. Null as long as the
  /// program has no kernel that could be running.
  Hold watch_load(const std::string& module, std::string_view name);

  /// Starts compiling for the libraries that are loaded now.
  std::unique_ptr<Warmup> warm_up(const Request& request, const std::vector<Device>& devices,
                                  const Warmup::Listener& listener);
  /// For a program that shows the progress itself: starts CUDA and the profiles' work. Empty if it steps aside.
  std::optional<Status> prepare();
  Profile configured_profile() const { return loader_->configured_profile(); }
  /// With the adapter's report.
  Status status();

 private:
  class WaitTimer;

  explicit Adapter(std::shared_ptr<Loader> loader);

  bool is_initialised();
  void identify(TrackedModule& tracked, const void* fatbin);
  std::optional<CUresult> handle_request(Api api, TrackedModule& tracked, LoadRequest request,
                                         const LoadOptions& options);
  std::optional<CUresult> serve_by_kind(TrackedModule& tracked, const LoadRequest& request, const LoadOptions& options);
  ServedModule::Loading choose_loading(TrackedModule& tracked, const LoadOptions& options);
  std::optional<CUresult> leave_to_driver(const TrackedModule& tracked, const std::string& reason);
  CUresult serve(TrackedModule& tracked, const Module& module, const Decision& decision, CUcontext context,
                 const LoadOptions& options);
  void unload_parts(TrackedModule& tracked);
  void remember(const TrackedModule& tracked, const std::string& kernel);
  bool steps_aside();
  void note_left(const std::string& module, const std::string& reason);
  void prepare_pending();
  void add_report(Status& status);
  void finish();

  const std::shared_ptr<Loader> loader_;
  Engine& engine_;
  Front front_;
  Libraries& libraries_ = Libraries::of_process();
  RememberedKernels remembered_;
  Prefetcher prefetcher_;
  KnownUse known_use_{engine_, remembered_, prefetcher_.profile()};
  LoadAhead load_ahead_{*loader_, known_use_};
  Handles handles_;
  OldRuntimes old_runtimes_{*this, front_};
  BlankTables blank_tables_;
  LoadRecorder load_recorder_{*loader_};
  NvrtcCalls nvrtc_calls_{front_, load_recorder_.recording()};
  std::atomic<uint64_t> deferred_ = 0;
  std::atomic<uint64_t> loads_seen_ = 0;       ///< Of libraries, when the Prefetcher was last told.
  std::atomic<int> process_ = 0;               ///< The one in which CUDA was initialised.
  std::atomic<bool> has_used_kernel_ = false;  ///< Through a deferred handle.
  std::atomic<bool> has_given_kernel_ = false;
  std::atomic<bool> anticipated_ = false;
  std::atomic<bool> has_stepped_aside_ = false;

  Mutex mutex_;
  AdapterReport report_ KPK_GUARDED_BY(mutex_);
};

/// Adds its own lifetime to the time that the program has waited.
class Adapter::WaitTimer {
 public:
  explicit WaitTimer(Adapter& adapter) : adapter_(adapter) {}
  ~WaitTimer() {
    const Lock lock(adapter_.mutex_);
    adapter_.report_.waited += Clock::now() - start_;
  }
  WaitTimer(const WaitTimer&) = delete;
  WaitTimer& operator=(const WaitTimer&) = delete;

 private:
  Adapter& adapter_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace kpk::adapter
