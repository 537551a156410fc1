// What the adapter does with the code that a program loads. Pure: it reads no image and asks no driver.
#pragma once

#include "adapter/modules/load_request.hpp"
#include "driver/interposers.hpp"
#include "loader/settings.hpp"
#include "select/shared_choice.hpp"

namespace kpk::adapter {

enum class Api { kLibrary, kModule };

/// What the adapter knows about its process.
struct ProcessEnvironment {
  /// A function that the program has asked for in a newer form than the hooks know, or null.
  const char* unknown_function = nullptr;
  bool is_jit_forced = false;  ///< By CUDA_FORCE_PTX_JIT.
  /// Something in the process has asked for cuGetExportTable, the way to the driver's private functions.
  bool has_private_access = false;
  /// Called only where it matters, since finding it out may run an interposer's code.
  Bypass (*bypass)() = [] { return Bypass::kNever; };
};

struct Decision {
  enum class Kind {
    kPass,     ///< It needs no compiler.
    kNoRoute,  ///< It is passed on too, but some GPU cannot run it.
    kLeave,    ///< The driver is to compile it.
    kWhole,
    kSplit,
    kByKind,  ///< The GPUs need different images. With deferred handles, each kind may have a decision of its own.
  };
  Kind kind;
  std::string reason;  ///< For leaving it, or for serving it whole.
  SharedChoice shared;
};

Decision decide(const LoadRequest& request, Api api, const std::vector<Device>& devices, const Settings& settings,
                const ProcessEnvironment& environment);

/// Whether the module would be served whole on a GPU that it has no SASS for, and that gets `ptx`.
bool would_serve_whole(const LoadRequest& request, const Image& ptx, Api api, const Settings& settings,
                       const ProcessEnvironment& environment);

/// Whether the driver would compile the module that has been decided on, if it got the program's own image.
bool needs_compiler(const Decision& decision, const Module& module, const std::vector<Device>& devices);

}  // namespace kpk::adapter
