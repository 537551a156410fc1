// Gives the address of a variable without compiling the kernels that use it.
//
// A unit's variables are then loaded separately, as a library: their data module. When one of the kernels is used, its
// code is loaded into each context with the data module's addresses in place of its own variables'. So each variable
// still exists once, and the code is the same apart from addresses that the driver would have filled in.
//
// In a module, that code is the whole unit's. In a device link it is one of the finer units of a ptx::Binding. There a
// table of functions' addresses is blank in the data module, until the unit with those functions is loaded.
#pragma once

#include <set>

#include "loader/loaded_module.hpp"

namespace kpk::adapter {

/// Thread-safe. It is for a split library, which must outlive it.
class DataModules {
 public:
  DataModules(Front& front, LoadedModule& code) : front_(front), code_(code), ptx_(code.routed()) {}

  /// What a look-up of a kernel or variable would wait for now. Empty if that is the unit itself.
  std::optional<Recipes> recipes_for(std::string_view name) KPK_EXCLUDES(mutex_);

  /// The data module of the variable's unit, or null if that has none.
  void* module_of(std::string_view variable) KPK_EXCLUDES(mutex_);
  /// Whether the unit's variables have a data module, or were left with their kernels only because those were at hand.
  bool may_be_separate(size_t unit) KPK_EXCLUDES(mutex_);
  /// Says whether the kernel's variables have a data module. If not, it sees to it that they never get one.
  bool settle_separate_variables(std::string_view kernel) KPK_EXCLUDES(mutex_);

  /// What a variable needs of a device link's code.
  enum class Needs {
    kNothing,
    kContents,  ///< It is a table, which is blank in a context until locate() has been called there.
    kAddress,   ///< It is not in the data module, and only locate() finds it.
  };
  /// For a variable that module_of() has given a data module for.
  Needs needs_of(std::string_view variable) const;
  /// The first kernel that is loaded with such a variable, by which a profile can name its unit. May be null.
  const std::string* kernel_beside(std::string_view variable) const;

  /// The place of a kernel whose variables have a data module, or of a variable that needs code. It is in a module of
  /// `context`, which is current. With a null context it is in a library, which answers questions and must never run.
  LoadedModule::Place locate(std::string_view name, CUcontext context) KPK_EXCLUDES(mutex_);

  void forget(CUcontext ended) KPK_EXCLUDES(mutex_);
  void unload() KPK_EXCLUDES(mutex_);

 private:
  /// The code for one data module in one context.
  struct Bound {
    Bound(Front& front, const Module& module, const LoadedModule::Options& options);

    const NumbersByName addresses;
    LoadedModule code;
    Mutex fill_mutex;
    std::set<size_t> filled KPK_GUARDED_BY(fill_mutex);  ///< The units whose tables have been copied.
  };

  std::optional<size_t> unit_of_variable(std::string_view name) const;
  Recipes recipes_of(size_t unit) KPK_EXCLUDES(mutex_);
  void* load_data_module(size_t unit, std::string_view name);
  void* settle(size_t unit, std::string_view name) KPK_EXCLUDES(mutex_);
  std::shared_ptr<Bound> bound_in(CUcontext context, size_t unit) KPK_EXCLUDES(mutex_);
  static void fill_tables(Bound& bound, const LoadedModule::Unit& loaded, std::string_view name);

  Front& front_;
  LoadedModule& code_;
  const RoutedModule& ptx_;

  Mutex mutex_;
  /// By unit. Null once it is settled that there is none.
  std::map<size_t, void*> data_modules_ KPK_GUARDED_BY(mutex_);
  std::map<size_t, Recipes> recipes_ KPK_GUARDED_BY(mutex_);
  std::set<size_t> inseparable_ KPK_GUARDED_BY(mutex_);  ///< Units that a look-up of a variable had to compile.
  std::map<std::pair<CUcontext, size_t>, std::shared_ptr<Bound>> bound_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
