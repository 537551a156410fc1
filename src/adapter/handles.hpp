#pragma once

#include <set>
#include <shared_mutex>
#include <unordered_map>

#include "adapter/deferred/deferred.hpp"
#include "adapter/modules/library.hpp"
#include "adapter/modules/served_module.hpp"

namespace kpk::adapter {

/// One library or module that the program has loaded.
struct TrackedModule {
  std::string name{kInMemory};       ///< In a profile.
  std::shared_ptr<Library> library;  ///< Null for code in memory.
  void* handle = nullptr;
  /// Why no GPU here can run it, if none can. Libraries carry such modules for other GPUs, so this is no fault yet.
  std::string why_no_route;
  /// False for SASS in memory, which nothing could compile ahead and no file could be searched for.
  bool belongs_in_profile = true;
  bool needs_compiler = false;              ///< The driver would compile it, if it got the program's own image.
  std::optional<ServedModule> served;       ///< Empty if the driver has the program's own image.
  std::optional<DeferredKernels> deferred;  ///< Empty if a look-up gives the driver's own handle.
  /// Its handles are deferred only so that its code can be bound. A kernel is loaded whenever the driver would load it.
  bool is_deferred_to_bind = false;
  /// Where the GPUs need different images: the library that takes this one's place on each other kind.
  std::map<Arch, std::shared_ptr<TrackedModule>> parts;
  /// Shared by threads that load from the module although the program has not asked them to, and so may unload it.
  std::shared_mutex unloading;

  TrackedModule& part_for(Arch arch) { return parts.contains(arch) ? *parts.at(arch) : *this; }
};

/// What a handle of the driver's belongs to.
struct HandleRecord {
  std::shared_ptr<TrackedModule> owner;
  CUcontext context = nullptr;    ///< Of a module or a function.
  const char* kernel = nullptr;   ///< Of a kernel or a function: its name to the program, as lasting as its owner.
  size_t compiled_name_hash = 0;  ///< Of a kernel or a function.

  /// Null unless the program holds a proxy for the handle's module.
  ServedModule* split() const {
    return owner && owner->served && owner->served->is_split() ? &*owner->served : nullptr;
  }
};

/// The libraries, modules, kernels and functions that the adapter has a part in. Thread-safe.
class Handles {
 public:
  /// With no owner for one that it does not know.
  HandleRecord find(const void* handle);
  /// Call it for every handle that the driver gives out, with no owner too: the driver reuses addresses.
  void set(const void* handle, HandleRecord record);

  /// The library kernels that the driver knows as `compiled_name`.
  std::vector<std::pair<CUkernel, HandleRecord>> kernels_called(std::string_view compiled_name);

  void forget(const TrackedModule& tracked);
  /// Also ends the deferred functions there.
  void forget(CUcontext context);

 private:
  void erase(const void* handle, std::vector<HandleRecord>& erased) KPK_REQUIRES(mutex_);

  Mutex mutex_;
  std::unordered_map<const void*, HandleRecord> records_ KPK_GUARDED_BY(mutex_);
  std::unordered_map<const TrackedModule*, std::set<const void*>> by_owner_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
