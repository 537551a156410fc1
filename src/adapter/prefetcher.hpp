#pragma once

#include <set>

#include "adapter/search.hpp"
#include "adapter/usage.hpp"

namespace kpk::adapter {

/// Starts compiling before the program asks: the profile's kernels as needed work, and those that earlier runs used in
/// the background. It works on the executors, so it must live as long as the process. Thread-safe.
class Prefetcher {
 public:
  Prefetcher(JobTable& table, Libraries& libraries, Usage& usage);

  /// While the driver starts, the GPU is unknown. This uses the time to scan the PTX that it will probably get.
  void anticipate();
  /// Searches the libraries that have been loaded since the last call. Until that is done, nothing is ready.
  void look_ahead(const std::vector<Device>& devices);
  /// For a module that is loaded with deferred handles before any kernel has been used. After a few of them the runtime
  /// is taken to load the whole library and ask for all its variables, and idle cores get those ready.
  void note_eager_load(const std::shared_ptr<Library>& library, const std::vector<Device>& devices);
  /// For a library whose runtime is about to load all its modules, one after another, and wait for each. This has them
  /// all compiled together.
  void prepare_all(const std::shared_ptr<Library>& library, const std::vector<Device>& devices);
  /// For a module that no search could have found.
  void add_from_memory(const RoutedModule& module);
  /// Starts the jobs that a search has found and could not start, since only the application's threads may call
  /// Job::prepare(). They also wait until the program has chosen its GPU, on which the driver's compiler needs a
  /// context.
  void start_held_back();

  const Profile& profile() const { return profile_; }
  bool has_profile() const { return !profile_.empty(); }
  /// The lines of the profile that have matched no kernel so far.
  size_t unknown_names();
  /// Those among them whose code the program may have yet to load. It is not ready while there are any.
  size_t awaited_names();
  /// Starts the time after which no name is awaited.
  void limit_awaiting();
  /// For a kernel that the program has used.
  void mark_known(const Selector& kernel);

 private:
  void scan_named_modules();
  void prepare_for_profile(const std::vector<Device>& devices);
  void search(const std::shared_ptr<Library>& library, const std::vector<Device>& devices);
  using VisitModule = std::function<void(const RoutedModule&)>;
  /// Scans in parallel, and calls `visit` for each image that kpack compiles. `then` follows the last.
  void scan_library(
      const std::shared_ptr<Library>& library, const std::vector<Device>& devices, VisitModule visit,
      std::function<void()> then = [] {});
  void prepare_variables(const RoutedModule& module);
  void want(const Jobs& jobs, Priority priority);
  void stop_awaiting(const std::string& line) KPK_REQUIRES(mutex_);
  void show_held_back() KPK_REQUIRES(mutex_);

  JobTable& table_;
  Engine& engine_;
  Libraries& libraries_;
  Usage& usage_;
  const Profile profile_;
  const LineIndex in_memory_;
  std::atomic<uint64_t> loads_seen_ = 0;
  /// Keeps the loader from being ready or done while jobs are held back.
  const std::shared_ptr<UnitStatus> held_back_status_;

  Mutex mutex_;
  bool has_searched_ KPK_GUARDED_BY(mutex_) = false;
  std::set<std::string> unknown_ KPK_GUARDED_BY(mutex_);
  std::set<std::string> awaited_ KPK_GUARDED_BY(mutex_);
  std::shared_ptr<Task> timer_ KPK_GUARDED_BY(mutex_);  ///< It ends the awaiting.
  std::vector<std::shared_ptr<PtxSource>> anticipated_ KPK_GUARDED_BY(mutex_);
  std::vector<std::pair<std::shared_ptr<Job>, Priority>> held_back_ KPK_GUARDED_BY(mutex_);
  /// The jobs also keep their modules' plans, which the program is about to need.
  Wants wanted_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
