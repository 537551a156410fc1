// What the headers from `kpack header` are made of.
#ifndef KPACK_LAUNCHER_HPP
#define KPACK_LAUNCHER_HPP

#include <atomic>
#include <kpack/kpack.hpp>

namespace kpack {

/// Lets any type stand in front of a name, a pointer to an array too.
template <class T>
using Type = T;

/// One kernel on whichever device is current, looked up at its first use there. Thread-safe. It is meant to be static,
/// and never releases its kernels, so that it works until the very end of the process.
class Launcher {
 public:
  constexpr Launcher(const Package& (*package)(), const char* name) : package_(package), name_(name) {}

  template <class... Arguments>
  void operator()(const LaunchConfig& config, Arguments... arguments) {
    kernel().launch(config, arguments...);
  }

  const Kernel& kernel(int32_t device = kCurrentDevice) {
    if (device < 0) detail::check(kpk_device_get_current(&device));
    std::atomic<const Kernel*>& slot = kernels_.at(static_cast<size_t>(device));
    const Kernel* known = slot.load(std::memory_order_acquire);
    if (known != nullptr) return *known;
    detail::LinkedPackage::open_all_if_eager();
    auto found = std::make_unique<const Kernel>(package_().kernel(name_, device));
    return slot.compare_exchange_strong(known, found.get()) ? *found.release() : *known;
  }

 private:
  static constexpr size_t kMostDevices = 64;

  const Package& (*package_)();
  const char* name_;
  std::array<std::atomic<const Kernel*>, kMostDevices> kernels_{};
};

}  // namespace kpack

#endif  // KPACK_LAUNCHER_HPP
