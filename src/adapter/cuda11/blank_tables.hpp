// Lets a table of functions' addresses stay blank while no program can read it, so that a link which nothing uses is
// never compiled.
//
// CUDA 11's runtime asks for the address of every variable as it starts, and keeps those to itself. A program reaches
// one only through a kernel, whose load fills the table, or through a function of the runtime's that takes a symbol. If
// the runtime is a shared library, the adapter sees anybody get hold of such a function, by an import or by name. The
// tables are filled then, before it can be called.
#pragma once

#include <list>

#include "adapter/handles.hpp"

namespace kpk::adapter {

/// Thread-safe.
class BlankTables {
 public:
  /// Whether the module's tables may be blank for now, as long as only its runtime asks for them.
  static bool may_stay_blank(const TrackedModule& module);

  /// `caller` asks for the address of a table. False if that must be filled first.
  bool leave_blank(const std::shared_ptr<TrackedModule>& module, std::string_view table, CUcontext context,
                   const void* caller) KPK_EXCLUDES(mutex_);

  void forget(CUcontext ended) KPK_EXCLUDES(mutex_);

 private:
  struct Table {
    std::weak_ptr<TrackedModule> module;
    std::string name;
    CUcontext context;
  };

  void fill_all() KPK_EXCLUDES(mutex_);

  Mutex mutex_;
  std::list<std::shared_ptr<const Table>> tables_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
