#pragma once

#include <set>

#include "loader/loaded_module.hpp"

namespace kpk::adapter {

/// Gives the address of a variable without compiling the kernels that use it, for runtimes that ask for every address
/// at start-up. The unit's variables are then loaded alone, as a library: their home. If one of the kernels is used
/// later, the unit is compiled as ever, and loaded into each context with the home's addresses in its table of
/// addresses. So each variable still exists once, and no instruction changes.
///
/// Thread-safe. It is for a split library, which must outlive it.
class VariableHomes {
 public:
  VariableHomes(JobTable& table, LoadedModule& code) : table_(table), code_(code), ptx_(code.routed()) {}

  /// The compiles that the addresses of a unit's variables will cost, if they are not those of its kernels. Empty
  /// if there is no such way, or if the kernels are cached.
  static Jobs jobs_for(JobTable& table, const RoutedModule& module, size_t unit);

  /// What home_of() would wait for now. Empty unless `name` is a variable that has a home or may get one.
  std::optional<Jobs> jobs_for(std::string_view name) KPK_EXCLUDES(mutex_);

  /// The library that has this variable, or null if it lies with its kernels.
  void* home_of(std::string_view variable) KPK_EXCLUDES(mutex_);
  /// Whether the unit's variables have a home, or were left with their kernels only because those were at hand.
  bool may_be_apart(size_t unit) KPK_EXCLUDES(mutex_);
  /// Whether the kernel's variables have a home. If not, they never will.
  bool is_apart(std::string_view kernel) KPK_EXCLUDES(mutex_);
  /// For a kernel that is apart: its place in a module of the current context.
  LoadedModule::Place locate(std::string_view kernel, CUcontext context) KPK_EXCLUDES(mutex_);

  void forget(CUcontext ended) KPK_EXCLUDES(mutex_);
  void unload() KPK_EXCLUDES(mutex_);

 private:
  std::optional<size_t> unit_of_variable(std::string_view name) const;
  void* load_home(size_t unit, std::string_view variable);

  JobTable& table_;
  LoadedModule& code_;
  const RoutedModule& ptx_;

  Mutex mutex_;
  std::map<size_t, void*> homes_ KPK_GUARDED_BY(mutex_);  ///< By unit. Null once it is settled that there is none.
  std::set<size_t> inseparable_ KPK_GUARDED_BY(mutex_);   ///< Units that a look-up of a variable had to compile.
  std::map<std::pair<CUcontext, size_t>, std::shared_ptr<LoadedModule>> bound_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
