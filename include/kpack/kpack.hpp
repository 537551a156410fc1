// kpack for C++17: a thin layer over kpack.h, which has each function's full contract. Objects are shared
// handles: cheap to copy, thread-safe, and each keeps alive the one that it came from. Failures throw
// kpack::Error.
#ifndef KPACK_KPACK_HPP
#define KPACK_KPACK_HPP

#include <kpack/kpack.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace kpack {

using Counts = kpk_counts;
using DeviceInfo = kpk_device_info;
using Estimate = kpk_estimate;
using KernelInfo = kpk_kernel_info;
using Progress = kpk_progress;

inline constexpr int kCurrentDevice = KPK_CURRENT_DEVICE;

class Error : public std::runtime_error {
 public:
  Error(kpk_status status, const char* message) : std::runtime_error(message), status_(status) {}
  kpk_status status() const noexcept { return status_; }

 private:
  kpk_status status_;
};

namespace detail {

/// False for KPK_NOT_READY.
inline bool check(kpk_status status) {
  if (status != KPK_OK && status != KPK_NOT_READY) throw Error(status, kpk_last_error());
  return status == KPK_OK;
}

template <class Struct, class Function, class... Arguments>
Struct query(Function function, Arguments... arguments) {
  Struct result{};
  result.size = sizeof result;
  check(function(arguments..., &result));
  return result;
}

/// `keep` is what the handle's callbacks use, so it goes after the handle.
template <class Handle>
std::shared_ptr<Handle> adopt(Handle* handle, void (*release)(Handle*), std::shared_ptr<void> keep) {
  return {handle, [release, keep = std::move(keep)](Handle* released) { release(released); }};
}

inline const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

inline std::vector<const char*> pointers(const std::vector<std::string>& texts) {
  std::vector<const char*> result;
  result.reserve(texts.size());
  for (const std::string& text : texts) result.push_back(text.c_str());
  return result;
}

template <class T>
constexpr kpk_kind kind_of() {
  if (std::is_integral_v<T> || std::is_enum_v<T>) return KPK_KIND_INTEGER;
  if (std::is_floating_point_v<T>) return KPK_KIND_FLOAT;
  return std::is_pointer_v<T> || std::is_null_pointer_v<T> ? KPK_KIND_POINTER : KPK_KIND_UNKNOWN;
}

template <class T>
constexpr kpk_type type_of() {
  using Element = std::remove_pointer_t<T>;
  if constexpr (std::is_pointer_v<T> && std::is_arithmetic_v<Element>) {
    return {KPK_KIND_POINTER, kind_of<Element>(), sizeof(Element)};
  } else {
    return {kind_of<T>(), KPK_KIND_UNKNOWN, 0};
  }
}

inline std::string format(const Progress& progress, kpk_format style) {
  std::string text(kpk_progress_format(&progress, style, nullptr, 0), '\0');
  kpk_progress_format(&progress, style, text.data(), text.size() + 1);
  return text;
}

}  // namespace detail

inline DeviceInfo device_info(int device = kCurrentDevice) {
  return detail::query<DeviceInfo>(kpk_device_get_info, device);
}

/// See kpk_arch_get_compile_option().
inline std::string compile_option(const std::string& arch, const std::vector<int>& supported) {
  std::array<char, KPK_ARCH_OPTION_SIZE> option{};
  detail::check(kpk_arch_get_compile_option(arch.c_str(), supported.data(), supported.size(), option.data()));
  return option.data();
}

inline std::string to_bar(const Progress& progress) { return detail::format(progress, KPK_FORMAT_BAR); }
inline std::string to_json(const Progress& progress) { return detail::format(progress, KPK_FORMAT_JSON); }

/// A field left empty or zero comes from its KPACK_ variable, or has its default.
struct Options {
  std::string cache_dir;
  uint64_t cache_max_size = 0;
  std::chrono::seconds cache_max_age{0};
  bool cache_disable = false;
  unsigned jobs = 0;
  uint64_t compile_memory = 0;
  std::string policy;
  std::string compiler;
  std::string progress;
  std::string log;
  std::function<void(int level, const char* message)> on_log;  ///< See kpk_log_callback.
  /// Any KPACK_ variable by its name, as in {{"isolation", "process"}}.
  std::vector<std::pair<std::string, std::string>> settings{};
};

/// See kpk_request.
struct Request {
  std::vector<std::string> kernels;
  std::vector<std::string> profiles;
  std::string arch;
  int device = kCurrentDevice;
  bool needed_only = false;
};

/// See kpk_progress_callback.
using Callback = std::function<void(const Progress&)>;

namespace detail {

template <class Action>
void with(const Request& request, const Action& action) {
  const std::vector<const char*> kernels = pointers(request.kernels);
  const std::vector<const char*> profiles = pointers(request.profiles);
  const kpk_request plain{sizeof plain,    kernels.data(),        kernels.size(), profiles.data(),
                          profiles.size(), or_null(request.arch), request.device, request.needed_only ? 1U : 0U};
  action(&plain);
}

template <class Start>
std::shared_ptr<kpk_warmup> start_warmup(const Start& start, const Request& request, Callback callback,
                                         std::shared_ptr<void> keep) {
  // The callback may drop the last Warmup, and must outlive its own call.
  using Shared = std::shared_ptr<Callback>;
  const kpk_progress_callback forward = [](const Progress* progress, void* data) noexcept {
    const Shared running = *static_cast<Shared*>(data);
    (*running)(*progress);
  };
  const kpk_progress_callback function = callback ? forward : nullptr;
  auto state = std::make_shared<std::pair<Shared, std::shared_ptr<void>>>(
      std::make_shared<Callback>(std::move(callback)), std::move(keep));
  kpk_warmup* warmup = nullptr;
  with(request, [&](const kpk_request* plain) { check(start(plain, function, &state->first, &warmup)); });
  return adopt(warmup, kpk_warmup_release, std::move(state));
}

}  // namespace detail

/// Made from one to three numbers, or from CUDA's dim3.
struct Dim {
  template <class X, class Y = int, class Z = int, class = std::enable_if_t<std::is_integral_v<X>>>
  Dim(X along_x, Y along_y = 1, Z along_z = 1)
      : x(static_cast<uint32_t>(along_x)), y(static_cast<uint32_t>(along_y)), z(static_cast<uint32_t>(along_z)) {}
  template <class Dim3, class = decltype(Dim3::z)>
  Dim(const Dim3& other) : x(other.x), y(other.y), z(other.z) {}

  uint32_t x;
  uint32_t y;
  uint32_t z;
};

/// A view of an array or vector of CUlaunchAttribute or cudaLaunchAttribute, which must outlive the launch call.
struct LaunchAttributes {
  LaunchAttributes() = default;
  template <class Range, class Attribute = std::remove_reference_t<decltype(*std::data(std::declval<const Range&>()))>,
            class = decltype(Attribute::id)>
  LaunchAttributes(const Range& range) : data(std::data(range)), count(std::size(range)) {}

  const void* data = nullptr;
  size_t count = 0;
};

/// See kpk_launch_config.
struct LaunchConfig {
  Dim grid = 1;
  Dim block = 1;
  size_t shared_bytes = 0;
  CUstream_st* stream = nullptr;
  bool cooperative = false;
  Dim cluster = 0;
  bool dependent = false;
  LaunchAttributes attributes{};
};

class Kernel {
 public:
  /// Each argument must have the type of its parameter. None is converted, and one that the kernel would read as
  /// something else is refused: an int for a float, or a double* for a float*.
  template <class... Arguments>
  void launch(const LaunchConfig& config, Arguments... arguments) const {
    std::array<void*, sizeof...(Arguments)> values{static_cast<void*>(&arguments)...};
    static constexpr std::array<size_t, sizeof...(Arguments)> kSizes{sizeof(Arguments)...};
    static constexpr std::array<kpk_type, sizeof...(Arguments)> kTypes{detail::type_of<Arguments>()...};
    const kpk_launch_config plain{sizeof plain,
                                  {config.grid.x, config.grid.y, config.grid.z},
                                  {config.block.x, config.block.y, config.block.z},
                                  static_cast<uint32_t>(std::min<size_t>(config.shared_bytes, UINT32_MAX)),
                                  config.cooperative ? 1U : 0U,
                                  config.stream,
                                  {config.cluster.x, config.cluster.y, config.cluster.z},
                                  config.dependent ? 1U : 0U,
                                  config.attributes.data,
                                  config.attributes.count,
                                  kTypes.data()};
    detail::check(kpk_kernel_launch(get(), &plain, values.data(), kSizes.data(), values.size()));
  }

  /// Takes a CUfunction_attribute or a cudaFuncAttribute, which have the same numbers.
  void set_attribute(int attribute, int value) const {
    detail::check(kpk_kernel_set_attribute(get(), attribute, value));
  }
  int attribute(int attribute) const {
    int32_t value = 0;
    detail::check(kpk_kernel_get_attribute(get(), attribute, &value));
    return value;
  }
  /// See kpk_kernel_get_occupancy().
  int max_active_blocks(int block_threads, size_t shared_bytes = 0) const {
    int32_t blocks = 0;
    detail::check(kpk_kernel_get_occupancy(get(), block_threads, shared_bytes, &blocks));
    return blocks;
  }
  KernelInfo info() const { return detail::query<KernelInfo>(kpk_kernel_get_info, get()); }
  /// The CUkernel.
  CUkern_st* handle() const { return info().handle; }
  kpk_kernel* get() const noexcept { return handle_.get(); }

 private:
  friend class Package;
  explicit Kernel(std::shared_ptr<kpk_kernel> handle) : handle_(std::move(handle)) {}
  std::shared_ptr<kpk_kernel> handle_;
};

/// Destroying it ends its callbacks, not its work.
class Warmup {
 public:
  Progress progress() const { return detail::query<Progress>(kpk_warmup_get_progress, get()); }

  /// These throw if a unit failed or the warm-up was cancelled.
  void wait(kpk_goal goal = KPK_UNTIL_DONE) const { detail::check(kpk_warmup_wait(get(), goal, KPK_FOREVER)); }
  bool wait_for(std::chrono::milliseconds timeout, kpk_goal goal = KPK_UNTIL_DONE) const {
    return detail::check(kpk_warmup_wait(get(), goal, std::max<int64_t>(timeout.count(), 0)));
  }

  void pause() const { detail::check(kpk_warmup_pause(get())); }
  void resume() const { detail::check(kpk_warmup_resume(get())); }
  void cancel() const { detail::check(kpk_warmup_cancel(get())); }
  kpk_warmup* get() const noexcept { return handle_.get(); }

 private:
  friend class Adapter;
  friend class Package;
  explicit Warmup(std::shared_ptr<kpk_warmup> handle) : handle_(std::move(handle)) {}
  std::shared_ptr<kpk_warmup> handle_;
};

struct Variable {
  void* address = nullptr;
  size_t size = 0;

  /// Its address on the device, as that of one or more values of T. Throws if its size does not suit.
  template <class T>
  T* as() const {
    if (size % sizeof(T) == 0) return static_cast<T*>(address);
    const std::string sizes = std::to_string(size) + " bytes cannot hold values of " + std::to_string(sizeof(T));
    throw Error(KPK_ERROR_INVALID_ARGUMENT, ("a variable of " + sizes + "; name the variable's own type").c_str());
  }
};

struct KernelName {
  std::string name;  ///< Mangled.
  std::string module_name;
};

class Package {
 public:
  Warmup warm_up(const Request& request = {}, Callback callback = {}) const {
    const auto start = [&](auto... arguments) { return kpk_package_warm_up(get(), arguments...); };
    return Warmup(detail::start_warmup(start, request, std::move(callback), handle_));
  }

  Estimate estimate(const Request& request = {}) const {
    Estimate result{};
    detail::with(request, [&](const kpk_request* plain) {
      result = detail::query<Estimate>(kpk_package_estimate, get(), plain);
    });
    return result;
  }

  void load(const Request& request = {}) const {
    detail::with(request, [&](const kpk_request* plain) { detail::check(kpk_package_load(get(), plain)); });
  }

  Kernel kernel(const std::string& name, int device = kCurrentDevice) const {
    kpk_kernel* kernel = nullptr;
    detail::check(kpk_package_get_kernel(get(), name.c_str(), device, &kernel));
    return Kernel(detail::adopt(kernel, kpk_kernel_release, handle_));
  }

  /// Empty until the kernel is ready.
  std::optional<Kernel> try_kernel(const std::string& name, int device = kCurrentDevice) const {
    kpk_kernel* kernel = nullptr;
    if (!detail::check(kpk_package_try_get_kernel(get(), name.c_str(), device, &kernel))) return std::nullopt;
    return Kernel(detail::adopt(kernel, kpk_kernel_release, handle_));
  }

  Variable variable(const std::string& name, int device = kCurrentDevice) const {
    Variable result;
    detail::check(kpk_package_get_variable(get(), name.c_str(), device, &result.address, &result.size));
    return result;
  }

  std::vector<KernelName> kernel_names() const {
    std::vector<KernelName> names;
    for (size_t i = 0; i < kpk_package_get_kernel_count(get()); ++i) {
      const char* name = nullptr;
      const char* module_name = nullptr;
      detail::check(kpk_package_get_kernel_name(get(), i, &name, &module_name));
      names.push_back({name, module_name});
    }
    return names;
  }

  kpk_package* get() const noexcept { return handle_.get(); }

 private:
  friend class Loader;
  explicit Package(std::shared_ptr<kpk_package> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<kpk_package> handle_;
};

class Loader {
 public:
  explicit Loader(const Options& options = {}) {
    using OnLog = decltype(Options::on_log);
    auto on_log = std::make_shared<OnLog>(options.on_log);
    const kpk_log_callback forward = [](int32_t level, const char* message, void* data) noexcept {
      (*static_cast<OnLog*>(data))(level, message);
    };
    const kpk_options plain{sizeof plain,
                            detail::or_null(options.cache_dir),
                            options.cache_max_size,
                            static_cast<uint64_t>(options.cache_max_age.count()),
                            options.cache_disable ? 1U : 0U,
                            options.jobs,
                            options.compile_memory,
                            detail::or_null(options.policy),
                            detail::or_null(options.compiler),
                            detail::or_null(options.progress),
                            detail::or_null(options.log),
                            options.on_log ? forward : nullptr,
                            on_log.get()};
    kpk_loader* loader = nullptr;
    std::vector<const char*> names;
    std::vector<const char*> values;
    for (const auto& setting : options.settings) {
      names.push_back(setting.first.c_str());
      values.push_back(setting.second.c_str());
    }
    detail::check(kpk_loader_create_with_settings(&plain, names.data(), values.data(), names.size(), &loader));
    handle_ = detail::adopt(loader, kpk_loader_release, std::move(on_log));
  }

  Package open(const std::string& path) const {
    kpk_package* package = nullptr;
    detail::check(kpk_package_open(get(), path.c_str(), &package));
    return Package(detail::adopt(package, kpk_package_release, handle_));
  }

  /// The bytes are not copied, and must outlive the package and everything that comes from it.
  Package open(const void* bytes, size_t size) const {
    kpk_package* package = nullptr;
    detail::check(kpk_package_open_memory(get(), bytes, size, &package));
    return Package(detail::adopt(package, kpk_package_release, handle_));
  }

  /// PTX, a cubin or a fatbin, which is copied.
  Package open_code(std::string_view code, const std::string& name = "") const {
    kpk_package* package = nullptr;
    detail::check(kpk_package_open_code(get(), code.data(), code.size(), name.c_str(), &package));
    return Package(detail::adopt(package, kpk_package_release, handle_));
  }

  Progress progress() const { return detail::query<Progress>(kpk_loader_get_progress, get()); }
  kpk_loader* get() const noexcept { return handle_.get(); }

 private:
  std::shared_ptr<kpk_loader> handle_;
};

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
    if (is_eager != 0) open_all();
  }

  static void open_all() {
    const std::lock_guard<std::mutex> lock(registry().mutex);
    for (const Open open : registry().packages) {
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

/// Waits for all that kpk_prepare() does, and for the packages of kpack_add_package. It calls `show` on this thread ten
/// times a second, and last with `done` set.
inline void prepare(const Callback& show = {}) {
  constexpr int64_t kMilliseconds = 100;
  detail::LinkedPackage::open_all();
  for (int64_t timeout = 0;; timeout = kMilliseconds) {
    const auto progress = detail::query<Progress>(kpk_prepare, timeout);
    if (show) show(progress);
    if (progress.done != 0) return;
  }
}

/// The process's one adapter, for a program that links kpack::adapter or runs under `kpack run`.
class Adapter {
 public:
  /// Make it before the first CUDA call. The loader is kept for the rest of the process.
  explicit Adapter(const Loader& loader = Loader()) {
    detail::check(kpk_adapter_attach(loader.get()));
    static const auto* const kept = new Loader(loader);  // Its log callback may run until the very end.
    loader_ = kept;
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it needs the adapter attached.
  Warmup warm_up(const Request& request = {}, Callback callback = {}) const {
    return Warmup(detail::start_warmup(kpk_adapter_warm_up, request, std::move(callback), nullptr));
  }

  Progress progress() const { return loader_->progress(); }

  /// As in the status file.
  static std::string status() {
    // It may grow between two calls.
    for (std::string text;;) {
      const size_t length = kpk_adapter_get_status(text.data(), text.size() + 1);
      if (length <= text.size()) return text.substr(0, length);
      text.resize(2 * length);
    }
  }

 private:
  const Loader* loader_;
};

}  // namespace kpack

#endif  // KPACK_KPACK_HPP
