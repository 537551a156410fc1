#pragma once

#include <set>

#include "loader/loaded_module.hpp"

namespace kpk::adapter {

/// Gives the address of a variable without compiling the kernels that use it, for runtimes that ask for every address
/// at start-up. The unit's variables are then loaded separately, as a library: their data module. If one of the kernels
/// is used later, the unit is compiled as ever, and loaded into each context with the data module's addresses in its
/// table of addresses. So each variable still exists once, and no instruction changes.
///
/// Thread-safe. It is for a split library, which must outlive it.
class DataModules {
 public:
  DataModules(Front& front, LoadedModule& code) : front_(front), code_(code), ptx_(code.routed()) {}

  /// What module_of() would wait for now. Empty unless `name` is a variable that has a data module or may get one.
  std::optional<Recipes> recipes_for(std::string_view name) KPK_EXCLUDES(mutex_);

  /// The library that has this variable, or null if it lies with its kernels.
  void* module_of(std::string_view variable) KPK_EXCLUDES(mutex_);
  /// Whether the unit's variables have a data module, or were left with their kernels only because those were at hand.
  bool may_be_separate(size_t unit) KPK_EXCLUDES(mutex_);
  /// Says whether the kernel's variables have a data module. If not, it sees to it that they never get one.
  bool settle_separate_variables(std::string_view kernel) KPK_EXCLUDES(mutex_);
  /// For a kernel whose variables have one: its place in a module of the current context.
  LoadedModule::Place locate(std::string_view kernel, CUcontext context) KPK_EXCLUDES(mutex_);

  void forget(CUcontext ended) KPK_EXCLUDES(mutex_);
  void unload() KPK_EXCLUDES(mutex_);

 private:
  std::optional<size_t> unit_of_variable(std::string_view name) const;
  Recipes recipes_of(size_t unit) KPK_EXCLUDES(mutex_);
  void* load_data_module(size_t unit, std::string_view variable);

  Front& front_;
  LoadedModule& code_;
  const RoutedModule& ptx_;

  Mutex mutex_;
  std::map<size_t, void*> data_modules_
      KPK_GUARDED_BY(mutex_);  ///< By unit. Null once it is settled that there is none.
  std::map<size_t, Recipes> recipes_ KPK_GUARDED_BY(mutex_);
  std::set<size_t> inseparable_ KPK_GUARDED_BY(mutex_);  ///< Units that a look-up of a variable had to compile.
  std::map<std::pair<CUcontext, size_t>, std::shared_ptr<LoadedModule>> bound_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
