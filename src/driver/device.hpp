#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "arch/arch.hpp"

struct CUctx_st;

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

/// The first device of each architecture.
std::vector<Device> distinct_devices();

/// False too where there is no driver.
bool has_gpu(Arch arch);

/// The device of the calling thread's context, if it has one.
std::optional<int> current_ordinal();

/// Whether it is known on which GPU the program works: it has a context, or there is only one.
bool has_chosen_device();

/// Null if the thread has none.
CUctx_st* current_context();

/// The context that owns the modules and functions that the thread gets now. Under a green context that is the
/// device's primary one, which outlives it.
CUctx_st* owning_context();

/// Null unless the program is using it. Asking does not make one.
CUctx_st* active_primary_context(int ordinal);

/// One reference to a device's primary context, which exists for as long as anybody has one.
class PrimaryContext {
 public:
  explicit PrimaryContext(int ordinal);
  ~PrimaryContext();
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;

  CUctx_st* get() const { return context_; }
  /// Leaves the reference in place when this object is destroyed.
  void keep() { needs_release_ = false; }

 private:
  int ordinal_;
  CUctx_st* context_ = nullptr;
  bool needs_release_ = true;
};

/// Gives the calling thread the device's primary context if it has none, and says whether it did.
bool adopt_primary_context(int ordinal);

/// Makes a context of the device current: the thread's own if that fits, or else the primary one.
class ScopedContext {
 public:
  explicit ScopedContext(int ordinal);
  /// That very context. Null leaves the thread as it is.
  explicit ScopedContext(CUctx_st* context);
  ~ScopedContext();
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;

 private:
  bool pushed_ = false;
};

/// Lets the calling thread load and link while a stream is being captured, on it or on another thread.
class ScopedRelaxedCapture {
 public:
  ScopedRelaxedCapture();
  ~ScopedRelaxedCapture();
  ScopedRelaxedCapture(const ScopedRelaxedCapture&) = delete;
  ScopedRelaxedCapture& operator=(const ScopedRelaxedCapture&) = delete;

 private:
  void exchange();

  int mode_;
};

}  // namespace kpk
