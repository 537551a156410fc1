#pragma once

#include <set>

#include "adapter/search.hpp"
#include "adapter/usage.hpp"

namespace kpk::adapter {

/// Starts compiling before the program asks: the profile's kernels as needed work, and those that earlier runs
/// used in the background. It works on the executors, so it must live as long as the process. Thread-safe.
class Prefetcher {
 public:
  Prefetcher(Engine& engine, JobTable& table, Libraries& libraries, Usage& usage);

  /// While the driver starts, the GPU is unknown. This uses the time to scan the PTX that it will probably get.
  void anticipate();
  /// Searches the libraries that have been loaded since the last call. Until that is done, nothing is ready.
  void look_ahead(const std::vector<Device>& devices);
  /// Starts the jobs that had to wait for Job::prepare(). For the application's threads.
  void resume();
  /// For a module that no search could have found.
  void add_from_memory(const RoutedModule& module);

  bool has_profile() const { return !profile_.empty(); }
  /// The lines of the profile that have matched no kernel so far.
  size_t unknown_names();
  /// For a kernel that the program has used.
  void mark_known(const Selector& kernel);

 private:
  void submit(std::function<void(Task&)> work);

  void scan_named_modules(const Task& task);
  void search(const Library& library, const std::vector<Device>& devices, const Task& task);
  void want(const RoutedModule& module, const std::vector<size_t>& units, Priority priority);

  Engine& engine_;
  JobTable& table_;
  Libraries& libraries_;
  Usage& usage_;
  const Profile profile_;
  std::atomic<uint64_t> loads_seen_ = 0;

  Mutex mutex_;
  std::set<const Library*> searched_;
  std::set<std::string> unknown_;
  std::vector<std::shared_ptr<PtxSource>> anticipated_;
  std::vector<std::pair<std::shared_ptr<Job>, Priority>> held_back_;
  Wants wanted_;  ///< The jobs also keep their modules' plans, which the program is about to need.
};

}  // namespace kpk::adapter
