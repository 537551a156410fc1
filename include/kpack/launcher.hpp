// What the headers from `kpack header` are made of.
#ifndef KPACK_LAUNCHER_HPP
#define KPACK_LAUNCHER_HPP

#include <atomic>
#include <kpack/kpack.hpp>
#include <list>
#include <mutex>

namespace kpack {

/// Lets any type stand in front of a name, a pointer to an array too.
template <class T>
using Type = T;

namespace detail {

/// With eager loading, nothing may be loaded once a kernel runs. But a package of kpack_add_package is opened only when
/// it is first used, so each has one of these, by which the first launch from any of them opens them all.
class LinkedPackage {
 public:
  using Open = const Package& (*)();

  explicit LinkedPackage(Open open) : open_(open) {
    const std::lock_guard<std::mutex> lock(registry().mutex);
    registry().packages.push_back(open);
  }
  ~LinkedPackage() {
    const std::lock_guard<std::mutex> lock(registry().mutex);
    registry().packages.remove(open_);
  }
  LinkedPackage(const LinkedPackage&) = delete;
  LinkedPackage& operator=(const LinkedPackage&) = delete;

  static void open_all_if_eager() {
    int32_t is_eager = 0;
    check(kpk_is_loading_eager(&is_eager));
    const std::lock_guard<std::mutex> lock(registry().mutex);
    for (const Open open : is_eager != 0 ? registry().packages : std::list<Open>()) {
      try {
        open();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its own launches report it.
      }
    }
  }

 private:
  struct Registry {
    std::mutex mutex;
    std::list<Open> packages;
  };

  static Registry& registry() {
    static auto* const kept = new Registry;
    return *kept;
  }

  Open open_;
};

}  // namespace detail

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
