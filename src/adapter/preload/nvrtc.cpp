// Stands in front of NVRTC.
//
// A process may have several NVRTCs, all with the same names, or none. So this library exports no such name. It has a
// set of hooks for each NVRTC, which it gives out from dlsym and writes over the imports that lead to that one.

#include <dlfcn.h>

#include <cstring>
#include <utility>

#include "adapter/nvrtc_functions.hpp"
#include "adapter/preload/preload.hpp"

namespace kpk::preload {
namespace {

using adapter::kNvrtcFunctions;
using adapter::NvrtcPointer;

constexpr size_t kMostLibraries = 8;
constexpr size_t kHookCount = kMostLibraries * kNvrtcFunctions.size();

constinit std::array<std::atomic<void*>, kMostLibraries> library_bases{};
constinit std::array<std::atomic<NvrtcPointer>, kHookCount> real_functions{};
constinit std::atomic<void*> known_server = nullptr;

[[gnu::noinline]] int serve(size_t hook, const std::array<void*, 6>& arguments) {
  if (known_server == nullptr) known_server = engine_function("kpk_adapter_serve_nvrtc");
  const adapter::NvrtcRequest request{hook % kNvrtcFunctions.size(), real_functions[hook], arguments};
  void* const server = known_server;
  return server != nullptr ? reinterpret_cast<int (*)(const void*)>(server)(&request) : request.pass_on();
}

template <size_t Hook>
int enter(void* a, void* b, void* c, void* d, void* e, void* f) {
  return serve(Hook, {a, b, c, d, e, f});
}

template <size_t... Hooks>
constexpr std::array<NvrtcPointer, kHookCount> list_hooks(std::index_sequence<Hooks...> /*numbers*/) {
  return {enter<Hooks>...};
}
constexpr std::array<NvrtcPointer, kHookCount> kNvrtcHooks = list_hooks(std::make_index_sequence<kHookCount>());

size_t number_of(const char* symbol) {
  size_t number = 0;
  while (number < kNvrtcFunctions.size() && std::strcmp(kNvrtcFunctions[number], symbol) != 0) ++number;
  return number;
}

/// Not its library of built-in headers, nor any other that merely has the name.
bool is_nvrtc_file(const char* path) {
  const char* const slash = std::strrchr(path, '/');
  const char* const name = slash != nullptr ? slash + 1 : path;
  return std::strncmp(name, "libnvrtc", std::strlen("libnvrtc")) == 0 && std::strstr(name, "builtins") == nullptr;
}

/// A library that wraps only some of the functions would ask NVRTC about a compile that it has never made.
bool has_other_wrapper() {
  for (const char* const symbol : kNvrtcFunctions) {
    Dl_info owner{};
    void* const found = libc_dlsym(RTLD_DEFAULT, symbol);
    if (found != nullptr && dladdr(found, &owner) != 0 && !is_nvrtc_file(owner.dli_fname)) return true;
  }
  return false;
}

/// The number of the library's set of hooks, or kMostLibraries if it gets none.
size_t hooks_of(const Dl_info& library) {
  for (size_t set = 0; set < kMostLibraries; ++set) {
    void* base = library_bases[set];
    if (base == nullptr) {
      // Its hooks keep its addresses, so it must stay.
      if (has_other_wrapper() || dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) break;
      if (library_bases[set].compare_exchange_strong(base, library.dli_fbase)) return set;
    }
    if (base == library.dli_fbase) return set;
  }
  return kMostLibraries;
}

/// What the dynamic linker will bind a lazy import to.
void* target_of(const ImportSlot& slot) {
  const std::span<const Elf64_Dyn> entries = dynamic_entries(slot.object);
  const auto strings = std::ranges::find(entries, DT_STRTAB, &Elf64_Dyn::d_tag);
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag != DT_NEEDED) continue;
    const char* const name =
        reinterpret_cast<const char*>(dynamic_address(slot.object, strings->d_un.d_ptr)) + entry.d_un.d_val;
    if (void* const library = is_nvrtc_file(name) ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : nullptr)
      return libc_dlsym(library, slot.symbol);
  }
  return libc_dlsym(RTLD_DEFAULT, slot.symbol);
}

}  // namespace

bool is_nvrtc_function(const char* symbol) {
  const bool has_prefix =
      symbol != nullptr && symbol[0] == 'n' && symbol[1] == 'v' && symbol[2] == 'r' && symbol[3] == 't';
  return has_prefix && number_of(symbol) < kNvrtcFunctions.size();
}

void* nvrtc_hook_for(const char* symbol, void* function) {
  Dl_info library{};
  if (function == nullptr || dladdr(function, &library) == 0 || !is_nvrtc_file(library.dli_fname)) return function;
  const size_t set = hooks_of(library);
  dlerror();
  if (set == kMostLibraries) return function;
  const size_t hook = set * kNvrtcFunctions.size() + number_of(symbol);
  real_functions[hook] = reinterpret_cast<NvrtcPointer>(function);
  return reinterpret_cast<void*>(kNvrtcHooks[hook]);
}

void hook_nvrtc_import(const ImportSlot& slot) {
  if (!is_nvrtc_function(slot.symbol) || slot.function() == nullptr) return;
  void* const function = slot.is_lazy() ? target_of(slot) : slot.function();
  dlerror();
  if (void* const hook = nvrtc_hook_for(slot.symbol, function); hook != function) slot.set(hook);
}

}  // namespace kpk::preload
