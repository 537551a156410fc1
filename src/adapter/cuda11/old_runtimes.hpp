#pragma once

#include <cuda.h>

#include "adapter/cuda11/shells.hpp"
#include "progress/adapter_report.hpp"

namespace kpk::adapter {

class Adapter;

/// Brings the modules of CUDA 11 runtimes to the adapter, by shells. A library gets them only once its runtime is known
/// to call through the hooks. Thread-safe.
class OldRuntimes {
 public:
  OldRuntimes(Adapter& adapter, Front& front) : adapter_(adapter), front_(front), shells_(front) {}

  /// `caller` has just called cuInit, as each runtime does before it loads anything.
  void serve_runtime_of(const void* caller);

  /// For a shell, the module in the current context that has the real code's names. Any other comes back as it is.
  CUmodule module_for(CUmodule module);
  const void* original_of(const void* image) { return shells_.original_of(image); }

  size_t shell_count() const { return shells_.size(); }
  /// The loaded libraries whose modules the driver compiles, because they have no shells.
  std::vector<AdapterReport::Note> unreached() KPK_EXCLUDES(mutex_);

 private:
  /// What the driver would compile of a library with an old runtime. It outlasts the library, since the summary comes
  /// at exit.
  struct Survey {
    std::string path;
    std::string modules;  ///< Those that need a compiler, as in "3 modules". Empty if there are none.
    /// Why the driver compiles them, if that has been plain from the start.
    std::string cause;
  };

  static Survey survey(const Library& library);
  void install_shells(const std::shared_ptr<Library>& library);
  void serve_users_of_shared_runtime();
  /// Frees what was loaded for the shells of libraries that have been closed.
  void unload_orphans();
  CUlibrary load(Shell& shell);

  Adapter& adapter_;
  Front& front_;
  Shells shells_;
  std::atomic<uint64_t> loads_served_ = 0;

  Mutex mutex_;
  ByLibrary<std::string> why_no_shells_ KPK_GUARDED_BY(mutex_);
  uint64_t loads_surveyed_ KPK_GUARDED_BY(mutex_) = 0;
  ByLibrary<Survey> surveyed_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
