#pragma once

#include <cuda.h>

#include <atomic>

namespace kpk::adapter {

class DeferredKernel;

/// What stands behind a deferred handle. The handle itself is the address of some zeros, which the driver refuses as
/// invalid, so one that slips past the hooks cannot pass for a kernel.
class Placeholder {
 public:
  /// Throws if there are too many.
  explicit Placeholder(DeferredKernel& owner);
  ~Placeholder();
  Placeholder(const Placeholder&) = delete;
  Placeholder& operator=(const Placeholder&) = delete;

  /// Null for any other handle. It takes no lock.
  static Placeholder* of(const void* handle);

  DeferredKernel& kernel;
  void* const handle;
  /// What the driver is to get in its place, once that is known and is the same in every context.
  std::atomic<void*> real = nullptr;
  /// Of a function. Null for a library's kernel, and after the context has ended.
  std::atomic<CUcontext> context = nullptr;
  /// Of a function that may wait: whatever must be loaded before its first launch has been.
  std::atomic<bool> is_ready_to_launch = false;
  /// The kernel's next function.
  std::atomic<Placeholder*> next = nullptr;
};

}  // namespace kpk::adapter
