#pragma once

#include <list>
#include <set>

#include "loader/routed_module.hpp"

namespace kpk::adapter {

/// What the adapter does with a module.
struct Verdict {
  /// The PTX to compile for all of `devices`, or null to leave the module to the driver.
  const Image* ptx = nullptr;
  std::vector<Device> devices;
  /// Why it is left, unless that is because it has SASS or cannot run at all.
  std::string reason;

  bool needs_compiler() const { return ptx != nullptr || !reason.empty(); }
};
/// A kernel's handle serves every GPU, so `devices` has one of each architecture.
Verdict judge(const Module& module, const std::vector<Device>& devices, const Rules& rules);

/// A program's module as units, each compiled for all the GPUs that it may be launched on. It loads nothing, and
/// needs nothing of the program's once it is made. Thread-safe.
class SplitModule {
 public:
  /// Scans the PTX unless the cache has its plan. Throws if it is damaged.
  SplitModule(Engine& engine, JobTable& table, std::string name, const Verdict& verdict);

  const Module& module() const { return module_; }
  const Log& log() const { return engine_.log(); }
  const ptx::Plan& plan() const { return *routes_.front().plan(); }
  /// The only unit is also the place for any name that the plan does not list, such as a texture's.
  std::optional<size_t> find_unit(std::string_view name) const;

  /// One for each architecture.
  std::vector<std::shared_ptr<Job>> jobs(size_t unit);

  /// The same for the whole module, with all its names as they are.
  std::vector<std::shared_ptr<Job>> whole_jobs();
  /// As after `kpack warm`.
  bool is_cached_only_as_units();

  // Images for the driver. The first three wait for a compile, and throw its error.
  /// `kernel`, if it is not empty, is the one asked for, whose sibling instances may be compiled on idle cores
  /// meanwhile.
  std::string compiled(size_t unit, std::string_view kernel);
  std::string compiled_whole();
  /// A module with nothing in it.
  std::string compiled_empty();
  std::string as_ptx(size_t unit) const;
  std::string whole_as_ptx() const;

  /// Compiles all units at once, and throws the first error.
  void compile_all();
  /// Throws if the compiler's front end finds a fault anywhere in the module.
  void validate();

 private:
  std::shared_ptr<Job> extra_job(const RoutedModule& route, Hash128 text, const CompileOptions& options,
                                 std::function<SharedBytes()> read, uint64_t bytes, uint64_t instructions = 0);
  /// Whether the one unit answers every look-up as the module does.
  bool is_its_only_unit() const;
  std::string bundle(const std::vector<std::shared_ptr<Job>>& jobs);

  Engine& engine_;
  JobTable& table_;
  Module module_;
  std::shared_ptr<PtxSource> source_;
  std::list<RoutedModule> routes_;

  std::mutex mutex_;
  std::set<std::shared_ptr<Job>> held_;  ///< So that the table keeps them.
};

}  // namespace kpk::adapter
