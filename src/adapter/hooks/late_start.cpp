#include "adapter/hooks/late_start.hpp"

#include <atomic>
#include <map>
#include <memory>

#include "adapter/hook_list.hpp"
#include "driver/driver.hpp"
#include "os/files.hpp"
#include "os/linux/imports.hpp"
#include "os/linux/linker.hpp"

namespace kpk::adapter {
namespace {

bool is_driver_file(std::string_view path) { return base_name(path).starts_with("libcuda.so"); }

std::string file_holding(const void* function) { return object_containing(function).value_or(LoadedObject{}).path; }

/// A runtime that has started holds the driver's own functions, and has loaded modules with them.
void require_cuda_unstarted() {
  const std::optional<SharedLibrary> library = SharedLibrary::if_loaded(kDriverLibrary);
  void* const get_current = library ? library->find("cuCtxGetCurrent") : nullptr;
  CUcontext context = nullptr;
  if (get_current == nullptr || reinterpret_cast<decltype(&cuCtxGetCurrent)>(get_current)(&context) != CUDA_SUCCESS)
    return;
  fail(ErrorKind::kInvalidArgument,
       "it is too late to enable kpack: this process has initialised CUDA already. Enable it first, before any call or "
       "import "
       "that looks for a GPU, or start the program with 'kpack run'.");
}

/// Binding dlsym to the adapter's would take calls past such a library, which may be a GPU limiter.
void require_plain_dlsym() {
  const std::string owner = file_holding(find_linked("dlsym"));
  if (base_name(owner).starts_with("libc.so") || base_name(owner).starts_with("libdl.so")) return;
  fail(ErrorKind::kInvalidArgument, "cannot enable kpack beside ", printable(owner),
       ", which wraps dlsym. Start the program with 'kpack run'.");
}

struct Export {
  void* function;
  bool is_driver_first;  ///< A lazy import would be bound to the driver, which comes before the adapter.
};

ImportBinder make_binder(const SharedLibrary& adapter) {
  std::map<std::string_view, Export> exports;
#define KPK_NAME(symbol, ...) #symbol,
  for (const char* const symbol : {KPK_HOOKS(KPK_NAME) KPK_WATCHED(KPK_NAME) KPK_HANDLE_HOOKS(KPK_NAME) "dlsym"})
    exports[symbol] = {adapter.find(symbol), is_driver_file(file_holding(find_linked(symbol)))};
#undef KPK_NAME
  return ImportBinder([exports](std::string_view object, std::string_view symbol, const void* bound) -> void* {
    const auto found = exports.find(symbol);
    if (found == exports.end() || is_driver_file(object)) return nullptr;
    // An import that leads to some other library, which wraps the driver, stays as it is.
    const bool leads_to_driver = bound != nullptr ? is_driver_file(file_holding(bound)) : found->second.is_driver_first;
    return symbol == "dlsym" || leads_to_driver ? found->second.function : nullptr;
  });
}

std::atomic<ImportBinder*> late_binder = nullptr;

void bind_new_libraries() {
  try {
    late_binder.load()->bind_new();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the library then goes to the driver by itself.
  }
}

}  // namespace

void start_late() {
  if (adapter_is_in_front()) return;
  require_cuda_unstarted();
  require_plain_dlsym();
  const std::string path = parent_path(file_holding(&late_binder)) + "/libkpack_adapter.so";
  const SharedLibrary adapter(path.c_str(), SharedLibrary::Scope::kGlobal);
  auto binder = std::make_unique<ImportBinder>(make_binder(adapter));
  if (ImportBinder* none = nullptr; late_binder.compare_exchange_strong(none, binder.get()))
    std::ignore = binder.release();
  reinterpret_cast<void (*)(void (*)())>(adapter.find("kpk_bind_late"))(bind_new_libraries);
  const auto hook_nvrtc = reinterpret_cast<void (*)(const void*)>(adapter.find("kpk_hook_nvrtc_imports"));
  late_binder.load()->bind_all(hook_nvrtc);
}

}  // namespace kpk::adapter
