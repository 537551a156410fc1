// Applies loader/load_rules.hpp to the adapter: it loads into a context what the driver would have had there by now,
// wherever a later load could hang or fail.
//
// It follows three things that the program does:
//
// - Using a module. The driver would have loaded the module's variables, so names_due() of it are loaded.
// - Getting a deferred handle. The driver would have loaded that kernel, so the kernel is now *promised*.
// - Getting or launching a kernel that may wait. From then on more is due, in every module that is or will be in use:
//   the variables; the promised kernels of the same module; and those that the program is known to use. If the kernel
//   waits for others, everything is due.
//
// Whatever has been held up behind a running kernel in an earlier run is always due.
#pragma once

#include "adapter/handles.hpp"
#include "loader/load_rules.hpp"
#include "prefetch/known_use.hpp"

namespace kpk::adapter {

/// Thread-safe. No lock is held during a compile or a load, and a unit that fails is left to fail at its own use.
/// Each `context` is the one that owns the current modules, and may be null if the thread has none.
class LoadAhead {
 public:
  using Module = std::shared_ptr<TrackedModule>;

  LoadAhead(Loader& loader, KnownUse& known) : loader_(loader), known_(known) {}

  /// For a split module that the program has just loaded.
  void after_open(const Module& module, LoadingMode mode, CUcontext context) KPK_EXCLUDES(mutex_);
  /// The program has looked up something in a split module.
  void after_use(const Module& module, CUcontext context) KPK_EXCLUDES(mutex_);
  /// The same for a deferred kernel, which the driver would have loaded now.
  void after_promise(const Module& module, const std::string& kernel, CUcontext context) KPK_EXCLUDES(mutex_);
  /// For a kernel of any served module. Where launches are not hooked, call it before the program gets the handle.
  void before_launch(const Module& module, const std::string& kernel, CUcontext context) KPK_EXCLUDES(mutex_);
  /// For a context that the program has retained or made. A library's kernel may be launched there with no look-up.
  void after_context_made(CUcontext context, int device) KPK_EXCLUDES(mutex_);

  void forget(CUcontext ended) KPK_EXCLUDES(mutex_);
  void forget(const TrackedModule& unloaded) KPK_EXCLUDES(mutex_);

 private:
  /// What decides which names of a module are due.
  struct Danger {
    ptx::Waiting waiting = ptx::Waiting::kNever;
    bool has_waiting_kernel = false;  ///< The module itself.
    auto operator<=>(const Danger&) const = default;
  };
  struct InContext {
    std::optional<Danger> loaded_for;
    std::set<std::string> promised;  ///< And not yet loaded ahead.
  };
  struct Use {
    Module module;
    bool is_all_due = false;       ///< The user has asked for eager loading.
    bool is_all_promised = false;  ///< The driver would have loaded every kernel at once.
    bool has_waiting_kernel = false;
    std::set<int> devices;
    std::map<CUcontext, InContext> contexts;
  };
  struct Work;

  Use& use_of(const Module& module, CUcontext context) KPK_REQUIRES(mutex_);
  Danger danger_of(const Use& use) const KPK_REQUIRES(mutex_);
  void add_work(Use& use, CUcontext context, std::vector<Work>& all) const KPK_REQUIRES(mutex_);
  void settle_all(CUcontext context) KPK_EXCLUDES(mutex_);
  void load(std::vector<Work> all, CUcontext context) KPK_EXCLUDES(mutex_);
  std::vector<std::string> names_for(const Work& work, const ServedModule* served);

  Loader& loader_;
  KnownUse& known_;

  Mutex mutex_;
  std::map<const TrackedModule*, Use> uses_ KPK_GUARDED_BY(mutex_);
  std::set<CUcontext> contexts_ KPK_GUARDED_BY(mutex_);  ///< Those that after_context_made() has seen.
  /// The highest among the kernels that the program has launched, or may have.
  ptx::Waiting waiting_ KPK_GUARDED_BY(mutex_) = ptx::Waiting::kNever;
};

}  // namespace kpk::adapter
