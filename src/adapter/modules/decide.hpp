// What the adapter does with the code that a program loads. Pure: it reads no image and asks no driver.
#pragma once

#include "adapter/modules/load_request.hpp"
#include "driver/interposers.hpp"
#include "loader/settings.hpp"

namespace kpk::adapter {

enum class Api { kLibrary, kModule };

/// Which of a module's images kpack would take.
struct Verdict {
  /// The PTX to compile for all of `devices`, or null to leave the module to the driver.
  const Image* ptx = nullptr;
  /// Under KPACK_POLICY=upgrade: the compatible SASS that runs until the PTX's units are cached.
  const Image* sass = nullptr;
  std::vector<Device> devices;
  /// Why it is left, unless that is because it has SASS or cannot run at all.
  std::string reason;
  bool is_mixed = false;  ///< The reason is that the GPUs need different images.

  bool needs_compiler() const { return (ptx != nullptr && sass == nullptr) || !reason.empty(); }
};
/// A kernel's handle serves every GPU, so `devices` has one of each architecture.
Verdict judge(const Module& module, const std::vector<Device>& devices, const Rules& rules);
/// The same, or if the GPUs need different images, one for each kind.
std::vector<Verdict> judge_each(const Module& module, const std::vector<Device>& devices, const Rules& rules);

bool has_sass_for_all(const Module& module, const std::vector<Device>& devices);

/// What the adapter knows about its process.
struct Surroundings {
  /// A function that the program has asked for in a newer form than the hooks know, or null.
  const char* unknown_function = nullptr;
  bool is_jit_forced = false;  ///< By CUDA_FORCE_PTX_JIT.
  /// Something in the process has asked for cuGetExportTable, the way to the driver's private functions.
  bool has_private_access = false;
  /// Called only where it matters, since finding it out may run an interposer's code.
  Bypass (*bypass)() = [] { return Bypass::kNever; };
};

struct Decision {
  enum class Way {
    kPass,     ///< It needs no compiler.
    kNoRoute,  ///< It is passed on too, but some GPU cannot run it.
    kLeave,    ///< The driver is to compile it.
    kWhole,
    kSplit,
    kByKind,  ///< The GPUs need different images. With deferred handles, each kind may have a decision of its own.
  };
  Way way;
  std::string reason;  ///< For leaving it, or for serving it whole.
  Verdict verdict;
};

Decision decide(const LoadRequest& request, Api api, const std::vector<Device>& devices, const Settings& settings,
                const Surroundings& surroundings);

/// Whether the driver would compile the module that has been decided on, if it got the program's own image.
bool needs_compiler(const Decision& decision, const Module& module, const std::vector<Device>& devices);

}  // namespace kpk::adapter
