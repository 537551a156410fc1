// Starts compiling before an unmodified program asks.
//
// It goes by what is known of the program, from the surest to the least sure: the kernels of its profile, as needed
// work; all that a runtime which loads eagerly is about to wait for; and in the background, the kernels that earlier
// runs have used. The program's threads only tell it what has happened. The scans run on the executors, and request
// each module's units as soon as they have found them.
#pragma once

#include <map>

#include "prefetch/awaited_code.hpp"
#include "prefetch/remembered_kernels.hpp"
#include "prefetch/search.hpp"

namespace kpk {

/// It works on the executors, so it must live as long as the process. Thread-safe.
class Prefetcher {
 public:
  /// Those that the program has loaded now. It is called on an executor.
  using ListSources = std::function<ModuleSources()>;
  using Source = std::shared_ptr<const ModuleSource>;

  Prefetcher(const Workspace& workspace, ListSources list_sources, Profile profile, RememberedKernels& remembered,
             std::optional<std::chrono::seconds> ready_timeout);

  /// While the driver starts, the GPU is unknown. This uses the time to scan the PTX that it will probably get.
  void anticipate();
  /// Searches the sources that are new since the last call. Until that is done, nothing is ready.
  void look_ahead(const std::vector<Device>& devices);
  /// For a module that is loaded with deferred handles before any kernel has been used. After a few of them the runtime
  /// is taken to load the whole source and ask for all its variables, and idle cores get those ready.
  void note_eager_load(const Source& source, const std::vector<Device>& devices);
  /// For a source whose runtime is about to load all its modules, one after another, and wait for each. This has them
  /// all compiled together.
  void prepare_all(const Source& source, const std::vector<Device>& devices);
  /// For a module whose variables are all about to be asked for, one after another.
  void request_variables(const RoutedModule& module);
  /// For a module that no search could have found.
  void add_from_memory(const RoutedModule& module);

  const Profile& profile() const { return profile_; }
  AwaitedCode& awaited() { return awaited_; }

 private:
  /// What has been done for one source.
  struct Done {
    bool is_searched = false;
    bool is_all_requested = false;
    size_t eager_loads = 0;
  };
  using VisitModule = std::function<void(const RoutedModule&)>;

  Done& done_for(const Source& source) KPK_REQUIRES(mutex_);
  void scan_named_modules();
  void prepare_for_profile(const std::vector<Device>& devices);
  void search_new_sources(const std::vector<Device>& devices);
  void search(const Source& source, const std::vector<Device>& devices);
  /// Scans in parallel, and calls `visit` for each image that kpack compiles. `then` follows the last.
  void scan_source(
      const Source& source, const std::vector<Device>& devices, VisitModule visit, std::function<void()> then = [] {});
  void request(const SharedRecipe& recipe, Priority priority, uint32_t rank = 0);
  void request(const std::vector<Order>& orders);

  const Workspace& workspace_;
  Engine& engine_;
  const ListSources list_sources_;
  RememberedKernels& remembered_;
  const Profile profile_;
  const LineIndex in_memory_;
  AwaitedCode awaited_;
  std::atomic<bool> knows_devices_ = false;

  Mutex mutex_;
  bool has_searched_ KPK_GUARDED_BY(mutex_) = false;
  std::map<std::weak_ptr<const ModuleSource>, Done, std::owner_less<>> done_ KPK_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<PtxSource>> anticipated_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
