// What the headers from `kpack header` are made of.
#ifndef KPACK_LAUNCHER_HPP
#define KPACK_LAUNCHER_HPP

#include <atomic>
#include <kpack/kpack.hpp>

namespace kpack {

/// Lets any type stand in front of a name, a pointer to an array too.
template <class T>
using Type = T;

/// One kernel on whichever device is current, looked up at its first launch there. Thread-safe. It is meant to be
/// static, and never releases its kernels, so that it works until the very end of the process.
class Launcher {
 public:
  constexpr Launcher(const Package& (*package)(), const char* name) : package_(package), name_(name) {}

  template <class... Arguments>
  void operator()(const LaunchConfig& config, Arguments... arguments) {
    int32_t device = 0;
    detail::check(kpk_device_get_current(&device));
    std::atomic<const Kernel*>& slot = kernels_.at(static_cast<size_t>(device));
    const Kernel* kernel = slot.load(std::memory_order_acquire);
    if (kernel == nullptr) {
      auto found = std::make_unique<const Kernel>(package_().kernel(name_, device));
      if (slot.compare_exchange_strong(kernel, found.get())) kernel = found.release();
    }
    kernel->launch(config, arguments...);
  }

 private:
  static constexpr size_t kMostDevices = 64;

  const Package& (*package_)();
  const char* name_;
  std::array<std::atomic<const Kernel*>, kMostDevices> kernels_{};
};

}  // namespace kpack

#endif  // KPACK_LAUNCHER_HPP
