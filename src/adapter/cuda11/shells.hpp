// The runtimes of CUDA 11 load their modules by a private call, and then look kernels up by the public ones. So the
// adapter has them load shells: modules with no code, which only say which module they stand for.
#pragma once

#include <deque>

#include "adapter/modules/library.hpp"
#include "loader/loader.hpp"

namespace kpk::adapter {

struct Shell {
  Shell(FatbinWrapper* place, FatbinWrapper original, std::string fatbin)
      : place(place), original(original), fatbin(std::move(fatbin)) {}

  FatbinWrapper* place;    ///< In the program's memory. It points at `fatbin` now.
  FatbinWrapper original;  ///< What it held before.
  std::string fatbin;
  /// What has been loaded for the original, at the first look-up in any context.
  std::atomic<void*> library = nullptr;
};

/// It changes only the wrappers in memory, and only those of modules that need a compiler. Thread-safe, for the
/// application's threads.
class Shells {
 public:
  explicit Shells(Front& front) : front_(front) {}

  /// Throws if the library's wrappers cannot be changed, and then leaves them all as they were.
  void install(const std::shared_ptr<Library>& library) KPK_EXCLUDES(mutex_);
  /// What has been loaded for libraries that have since been closed. The caller unloads it.
  std::vector<void*> take_orphans() KPK_EXCLUDES(mutex_);

  /// Null unless the driver's module is a shell.
  Shell* identify(void* module) KPK_EXCLUDES(mutex_);
  /// For a wrapper that is loaded by a public call after all. Any other image is returned as it is.
  const void* original_of(const void* image) KPK_EXCLUDES(mutex_);

  size_t size() const { return size_; }

 private:
  /// What a shell holds for one kind of GPU, with room for any number. It has no bytes if nvPTXCompiler cannot make
  /// one.
  struct EmptyCubin {
    Arch arch;
    std::string bytes;
  };

  bool needs_shell(const Library& library, const FatbinWrapper& wrapper) const;
  std::vector<EmptyCubin> compile_empty_cubins();

  Front& front_;
  std::atomic<size_t> size_ = 0;
  Mutex mutex_;
  std::deque<Shell> shells_ KPK_GUARDED_BY(mutex_);  ///< By number. The runtime may read one at any time.
  ByLibrary<std::vector<Shell*>> installed_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
