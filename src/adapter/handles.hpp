#pragma once

#include <unordered_map>

#include "adapter/library.hpp"
#include "adapter/stand_in.hpp"

namespace kpk::adapter {

/// One library or module that the program has loaded.
struct Guest {
  std::string name{kInMemory};       ///< In a profile.
  std::shared_ptr<Library> library;  ///< Null for code in memory.
  void* handle = nullptr;
  /// Why no GPU here can run it, if none can. Libraries carry such modules for other GPUs, so this is no fault yet.
  std::string refusal;
  std::optional<StandIn> stand_in;  ///< Empty if the program holds a real module, whoever compiled it.
};

/// What a handle of the driver's belongs to.
struct Origin {
  std::shared_ptr<Guest> guest;
  CUcontext context = nullptr;    ///< Of a module or a function.
  const char* kernel = nullptr;   ///< Of a kernel or a function: its name to the program, as lasting as the guest.
  size_t compiled_name_hash = 0;  ///< Of a kernel or a function.

  StandIn* stand_in() const { return guest && guest->stand_in ? &*guest->stand_in : nullptr; }
};

/// The libraries, modules, kernels and functions that the adapter has a part in. Thread-safe.
class Handles {
 public:
  /// With no guest for one that it does not know.
  Origin find(const void* handle);
  /// Call it for every handle that the driver gives out, with no guest too: the driver reuses addresses.
  void set(const void* handle, Origin origin);

  /// The library kernels that the driver knows as `compiled_name`.
  std::vector<std::pair<CUkernel, Origin>> kernels_called(std::string_view compiled_name);

  void forget(const Guest& guest);
  void forget(CUcontext context);

 private:
  void erase(const void* handle, std::vector<Origin>& garbage);

  std::mutex mutex_;
  std::unordered_map<const void*, Origin> origins_;
  std::unordered_map<const Guest*, std::set<const void*>> by_guest_;
};

}  // namespace kpk::adapter
