// Which image serves all of a machine's GPUs at once, as it must where one handle of a kernel is good on each of them.
#pragma once

#include "select/route.hpp"

namespace kpk {

/// Which of a module's images kpack would take.
struct SharedChoice {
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
SharedChoice choose_for_all(const Module& module, const std::vector<Device>& devices, const Rules& rules);
/// The same, or if the GPUs need different images, one for each kind.
std::vector<SharedChoice> choose_for_each_kind(const Module& module, const std::vector<Device>& devices,
                                               const Rules& rules);

bool has_sass_for_all(const Module& module, const std::vector<Device>& devices);

}  // namespace kpk
