#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "arch/arch.hpp"

namespace kpk {

/// A GPU in this machine, or with a negative ordinal one that is only assumed.
struct Device {
  Arch arch;
  uint32_t driver_version = 0;  ///< 100 * major + minor of the CUDA that it supports, or 0 if unknown.
  int ordinal = -1;
  std::string name;

  /// "device 0 (NVIDIA H100, sm_90)", or "sm_90".
  std::string describe() const;
};

// These initialise CUDA, and throw if it cannot be.

const std::vector<Device>& all_devices();

/// A negative ordinal means the device of the calling thread's context, or else device 0.
const Device& find_device(int ordinal);

/// Gives the calling thread the device's primary context if it has none, and says whether it did.
bool adopt_primary_context(int ordinal);

/// Makes a context of the device current: the thread's own if that fits, or else the primary one.
class ScopedContext {
 public:
  explicit ScopedContext(int ordinal);
  ~ScopedContext();
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;

 private:
  bool pushed_ = false;
};

}  // namespace kpk
