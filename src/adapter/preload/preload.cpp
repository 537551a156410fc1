// libkpack_adapter.so: exports dlsym and the hooked driver functions, and sends each call to libkpack or onwards.
// It needs only the C library, so that a process that never uses CUDA pays next to nothing.

#include "adapter/preload/preload.hpp"

#include <dlfcn.h>
#include <link.h>
#include <strings.h>
#include <sys/auxv.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "adapter/hook_list.hpp"

// Each export asks kpk_choose() where to go, and jumps there with its arguments and return address untouched.
// dlsym needs that: RTLD_NEXT and RTLD_DEFAULT are relative to whoever called it. Once a driver function's target is
// known, its export is a single jump.
#if defined(__x86_64__)
#define KPK_JUMP(target)                                 \
  "endbr64\n mov " target                                \
  "(%rip), %r11\n test %r11, %r11\n jz 2f\n jmp *%r11\n" \
  "2: lea 1f(%rip), %r11\n jmp kpk_forward\n"
asm(R"(
  .text
kpk_forward:
  .irp r, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\r
  .endr
  sub $16, %rsp
  movups %xmm0, (%rsp)
  mov %r11, %rdx
  mov 72(%rsp), %rcx
  call kpk_choose
  mov %rax, %r11
  movups (%rsp), %xmm0
  add $16, %rsp
  .irp r, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\r
  .endr
  jmp *%r11
)");
#elif defined(__aarch64__)
#define KPK_JUMP(target)                                         \
  "hint 34\n adrp x16, " target "\n add x16, x16, :lo12:" target \
  "\n ldar x16, [x16]\n cbz x16, 2f\n br x16\n"                  \
  "2: adrp x17, 1f\n add x17, x17, :lo12:1f\n b kpk_forward\n"
asm(R"(
  .text
  .balign 4
kpk_forward:
  stp x29, x30, [sp, -96]!
  str d0, [sp, 80]
  stp x0, x1, [sp, 16]
  stp x2, x3, [sp, 32]
  stp x4, x5, [sp, 48]
  stp x6, x7, [sp, 64]
  mov x2, x17
  mov x3, x30
  bl kpk_choose
  mov x16, x0
  ldp x6, x7, [sp, 64]
  ldp x4, x5, [sp, 48]
  ldp x2, x3, [sp, 32]
  ldp x0, x1, [sp, 16]
  ldr d0, [sp, 80]
  ldp x29, x30, [sp], 96
  br x16
)");
#else
#error "The adapter supports x86-64 and aarch64."
#endif

#define KPK_EXPORT(symbol, ...)                                                                        \
  extern "C" {                                                                                         \
  [[gnu::used, gnu::visibility("hidden")]] constinit std::atomic<void*> kpk_target_##symbol = nullptr; \
  }                                                                                                    \
  asm(".text\n.balign 16\n.globl " #symbol "\n.type " #symbol ", %function\n" #symbol                  \
      ":\n" KPK_JUMP("kpk_target_" #symbol) ".size " #symbol ", . - " #symbol                          \
                                            "\n.pushsection .rodata\n1: .asciz \"" #symbol "\"\n.popsection");
// NOLINTBEGIN(readability-identifier-naming)
KPK_EXPORT(dlsym, dlsym, 0)
KPK_HOOKS(KPK_EXPORT)
KPK_WATCHED(KPK_EXPORT)
KPK_HANDLE_HOOKS(KPK_EXPORT)
// This library needs the real dlvsym, so that has no export here. Imports of it are pointed at this one instead.
KPK_EXPORT(kpk_dlvsym, dlvsym, 0)
extern "C" [[gnu::visibility("hidden")]] void kpk_dlvsym();
// NOLINTEND(readability-identifier-naming)

namespace {

using kpk::preload::libc_dlsym;
using Dlsym = void* (*)(void*, const char*);

struct Hook {
  const char* symbol;
  std::atomic<void*>* target;
  bool is_for_deferred_handles;
};
#define KPK_HOOK(symbol, ...) Hook{#symbol, &kpk_target_##symbol, false},
#define KPK_HANDLE_HOOK(symbol, ...) Hook{#symbol, &kpk_target_##symbol, true},
constexpr std::array kHooks{KPK_HOOKS(KPK_HOOK) KPK_WATCHED(KPK_HOOK) KPK_HANDLE_HOOKS(KPK_HANDLE_HOOK)};

constexpr const char* kDriver = "libcuda.so.1";

constinit std::atomic<Dlsym> known_libc_dlsym = nullptr;
constinit std::atomic<Dlsym> known_next_dlsym = nullptr;
constinit std::atomic<bool> was_asked = false;
constinit std::atomic<bool> has_warned_of_engine = false;
constinit std::atomic<void (*)()> on_library = nullptr;
/// Set if the program has opened this library itself. It then binds each library's imports to the exports here.
constinit std::atomic<void (*)()> bind_library = nullptr;
constinit std::atomic<bool> is_only_tried = false;
constinit std::atomic<bool> has_symbol_function = false;
constinit std::atomic<void (*)()> on_symbol_function = nullptr;

/// Whether it is a function of the CUDA runtime's through which a program can reach a variable, as cudaMemcpyToSymbol.
bool is_symbol_function(const char* name) {
  // No library call before this test: allocators and sanitizers use dlsym to find those.
  if (name == nullptr || name[0] != 'c' || name[1] != 'u' || name[2] != 'd' || name[3] != 'a') return false;
  return std::strstr(name, "Symbol") != nullptr;
}

/// Somebody is about to get hold of the function of this name.
void note_function(const char* name) {
  if (!is_symbol_function(name)) return;
  has_symbol_function = true;
  if (void (*const listener)() = on_symbol_function) listener();
}

/// The dlsym behind this one: another interposer's, or the C library's.
Dlsym next_dlsym() {
  if (known_next_dlsym == nullptr) known_next_dlsym = reinterpret_cast<Dlsym>(libc_dlsym(RTLD_NEXT, "dlsym"));
  return known_next_dlsym;
}

const Hook* find_hook(const char* symbol) {
  // No library call before this test: allocators and sanitizers use dlsym to find those.
  if (symbol == nullptr || symbol[0] != 'c' || symbol[1] != 'u' || symbol[2] < 'A' || symbol[2] > 'Z') return nullptr;
  for (const Hook& hook : kHooks) {
    if (std::strcmp(hook.symbol, symbol) == 0) return &hook;
  }
  return nullptr;
}

void warn(const char* what, const char* why) {
  const char* const level = std::getenv("KPACK_LOG");
  if (level == nullptr || strcasecmp(level, "off") != 0) std::fprintf(stderr, "kpack: warning: %s: %s\n", what, why);
}

bool has_loaded(const char* part_of_name) {
  const auto matches = [](dl_phdr_info* object, size_t /*size*/, void* part) {
    return std::strstr(object->dlpi_name, static_cast<const char*>(part)) != nullptr ? 1 : 0;
  };
  return dl_iterate_phdr(matches, const_cast<char*>(part_of_name)) != 0;
}

/// Null unless the program has loaded it. Never closed: the hooks keep its addresses.
void* loaded_driver() { return dlopen(kDriver, RTLD_LAZY | RTLD_NOLOAD); }

void* open_engine() {
  constexpr const char* kEngine = "libkpack.so.1";
  if (void* const engine = dlopen(kEngine, RTLD_LAZY)) return engine;
  // Where another library stands in front of dlopen, as a sanitizer does, this one's RUNPATH does not count.
  Dl_info self{};
  std::array<char, PATH_MAX> path{};
  const char* const slash = dladdr(kHooks.data(), &self) != 0 ? std::strrchr(self.dli_fname, '/') : nullptr;
  if (slash != nullptr)
    std::snprintf(path.data(), path.size(), "%.*s/%s", static_cast<int>(slash - self.dli_fname), self.dli_fname,
                  kEngine);
  return dlopen(slash != nullptr ? path.data() : kEngine, RTLD_LAZY);
}

/// The engine's hook for `function`, or without an engine the function itself. `caller` is null for an export.
void* stand_in_front(const Hook& hook, void* function, const void* caller) {
  void* const ask = kpk::preload::engine_function("kpk_adapter_hook_for");
  was_asked = true;
  return ask != nullptr
             ? reinterpret_cast<void* (*)(const char*, void*, const void*)>(ask)(hook.symbol, function, caller)
             : function;
}

template <class Pointer>
Dl_info object_of(Pointer address) {
  Dl_info object{};
  return dladdr(reinterpret_cast<const void*>(address), &object) != 0 ? object : Dl_info{};
}

template <class A, class B>
bool are_in_one_object(A a, B b) {
  return object_of(a).dli_fbase != nullptr && object_of(a).dli_fbase == object_of(b).dli_fbase;
}

bool is_ours(void* address) { return are_in_one_object(address, kHooks.data()); }

/// Whether the program or any of its libraries is linked with the driver.
bool is_driver_linked() {
  const auto needs_driver = [](dl_phdr_info* object, size_t /*size*/, void* /*data*/) {
    return kpk::needs_library(*object, kDriver) ? 1 : 0;
  };
  return dl_iterate_phdr(needs_driver, nullptr) != 0;
}

bool is_in_program(const void* address) { return are_in_one_object(address, getauxval(AT_PHDR)); }

/// dlsym for a hooked symbol. It finds something exactly when it would without this library.
void* hooked_dlsym(void* handle, const char* symbol) {
  const void* const caller = __builtin_return_address(0);
  void* const driver = loaded_driver();
  void* const own = driver != nullptr ? libc_dlsym(driver, symbol) : nullptr;
  // RTLD_DEFAULT also covers the libraries that were opened together with its caller.
  const bool may_see_driver = own != nullptr && handle == RTLD_DEFAULT &&
                              (bind_library != nullptr || (!is_in_program(caller) && is_driver_linked()));
  void* const wrapped = driver != nullptr ? next_dlsym()(driver, symbol) : nullptr;
  void* const linked = libc_dlsym(RTLD_NEXT, symbol);

  void* found = next_dlsym()(handle, symbol);
  if (found == nullptr) return nullptr;
  if (is_ours(found)) found = linked == nullptr && may_see_driver ? own : libc_dlsym(RTLD_NEXT, symbol);
  const bool stands_for_driver =
      own != nullptr && found != nullptr && (found == own || found == wrapped || found == linked);
  return stands_for_driver ? stand_in_front(*find_hook(symbol), found, caller) : found;
}

/// The same for the program's RTLD_NEXT, where only this library defines the symbol.
void* missing_dlsym(void* /*handle*/, const char* symbol) { return libc_dlsym(RTLD_NEXT, symbol); }

void* nvrtc_dlsym(void* handle, const char* symbol) {
  const void* const caller = __builtin_return_address(0);
  void* found = next_dlsym()(handle, symbol);
  // RTLD_DEFAULT also covers the libraries that were opened together with its caller.
  const char* const own = found == nullptr && handle == RTLD_DEFAULT ? object_of(caller).dli_fname : nullptr;
  if (void* const scope = own != nullptr ? dlopen(own, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {
    found = libc_dlsym(scope, symbol);
    dlclose(scope);
    if (found == nullptr) return next_dlsym()(handle, symbol);  // For dlerror().
  }
  return kpk::preload::nvrtc_hook_for(symbol, found);
}

void* nvrtc_dlvsym(void* handle, const char* symbol, const char* version) {
  return kpk::preload::nvrtc_hook_for(symbol, dlvsym(handle, symbol, version));
}

void* choose_dlvsym(void* handle, const char* symbol) {
  const bool is_hooked = handle != RTLD_NEXT && handle != RTLD_DEFAULT && kpk::preload::is_nvrtc_function(symbol);
  return reinterpret_cast<void*>(is_hooked ? nvrtc_dlvsym : dlvsym);
}

void* choose_dlsym(void* handle, const char* symbol, const void* caller) {
  if (handle != RTLD_NEXT && kpk::preload::is_nvrtc_function(symbol)) return reinterpret_cast<void*>(nvrtc_dlsym);
  if (find_hook(symbol) == nullptr) return reinterpret_cast<void*>(next_dlsym());
  if (handle != RTLD_NEXT) return reinterpret_cast<void*>(hooked_dlsym);
  const bool is_only_here =
      is_in_program(caller) && is_ours(libc_dlsym(RTLD_DEFAULT, symbol)) && missing_dlsym(handle, symbol) == nullptr;
  return reinterpret_cast<void*>(is_only_here ? missing_dlsym : next_dlsym());
}

int not_found() {
  constexpr int kCudaErrorSharedObjectSymbolNotFound = 302;
  return kCudaErrorSharedObjectSymbolNotFound;
}

void* choose_target(const Hook& hook) {
  // The linker drops the driver from a program whose every call these exports satisfy.
  void* const driver = loaded_driver() != nullptr ? loaded_driver() : dlopen(kDriver, RTLD_LAZY | RTLD_GLOBAL);
  void* const own = driver != nullptr ? libc_dlsym(driver, hook.symbol) : nullptr;
  void* const linked = libc_dlsym(RTLD_NEXT, hook.symbol);
  return own == nullptr ? linked : stand_in_front(hook, linked != nullptr ? linked : own, nullptr);
}

/// Whether a weak reference to `symbol` in `object` would lead anywhere without this library.
bool is_defined_elsewhere(const dl_phdr_info& object, const char* symbol) {
  if (libc_dlsym(RTLD_NEXT, symbol) != nullptr) return true;
  // As in choose_target(), the linker may have dropped the driver in favour of this library.
  void* driver = kpk::needs_library(object, "libkpack_adapter.so") ? dlopen(kDriver, RTLD_LAZY) : nullptr;
  if (driver == nullptr && is_driver_linked()) driver = loaded_driver();
  return driver != nullptr && libc_dlsym(driver, symbol) != nullptr;
}

/// Whether the slot leads past this library, or may come to, as in a library that is opened with RTLD_DEEPBIND.
bool may_bypass(const kpk::ImportSlot& slot, bool is_dlsym) {
  if (slot.is_lazy()) return is_dlsym || kpk::needs_library(slot.object, kDriver);
  const char* const file = object_of(slot.function()).dli_fname;
  const auto is_named = [&](const char* name) { return file != nullptr && std::strstr(file, name) != nullptr; };
  return is_dlsym ? is_named("/libc.so") || is_named("/libdl.so") : is_named("libcuda.so");
}

/// Being preloaded gets two kinds of import wrong. A weak one is no longer null where there is no driver. And one that
/// prefers its library's own dependencies goes straight to the driver, which cannot use the handles that the rest of
/// the program has from the adapter.
void correct_import(const kpk::ImportSlot& slot) {
  const bool is_dlsym = slot.symbol[0] == 'd' && slot.symbol[1] == 'l' && std::strcmp(slot.symbol, "dlsym") == 0;
  if (!is_dlsym && find_hook(slot.symbol) == nullptr) return;
  void* const usual = libc_dlsym(RTLD_DEFAULT, slot.symbol);
  if (usual == slot.function()) {
    if (slot.is_weak && !slot.is_for_calls && is_ours(usual) && !is_defined_elsewhere(slot.object, slot.symbol))
      slot.set(nullptr);
  } else if (is_ours(usual) && may_bypass(slot, is_dlsym)) {
    slot.set(usual);
  }
  dlerror();
}

void watch_import(const kpk::ImportSlot& slot) {
  note_function(slot.symbol);
  const bool is_dlvsym = slot.symbol[0] == 'd' && slot.symbol[1] == 'l' && std::strcmp(slot.symbol, "dlvsym") == 0;
  if (!is_dlvsym || kpk::segment_holding(slot.object, PT_LOAD, reinterpret_cast<uintptr_t>(kHooks.data())) != nullptr)
    return;
  if (slot.is_lazy() || slot.function() == reinterpret_cast<void*>(dlvsym))
    slot.set(reinterpret_cast<void*>(kpk_dlvsym));
}

void visit_imports_of_object_at(const void* address, void (*visit)(const kpk::ImportSlot&)) {
  dl_phdr_info found{.dlpi_addr = reinterpret_cast<uintptr_t>(address)};
  const auto take_if_holds = [](dl_phdr_info* object, size_t /*size*/, void* data) {
    auto& result = *static_cast<dl_phdr_info*>(data);
    if (kpk::segment_holding(*object, PT_LOAD, result.dlpi_addr) == nullptr) return 0;
    result = {object->dlpi_addr, object->dlpi_name, object->dlpi_phdr, object->dlpi_phnum};
    return 1;
  };
  // Not from inside the callback, where dlsym would take the dynamic linker's locks in the wrong order.
  if (dl_iterate_phdr(take_if_holds, &found) != 0) kpk::visit_import_slots(found, visit);
}

/// The library in front of this one that may have kept the program's calls from it, or null.
const char* library_in_the_way() {
  void* const driver = has_loaded("libcuda.so") ? loaded_driver() : nullptr;  // dlopen would search the disk.
  if (driver == nullptr) return nullptr;
  void* const load = libc_dlsym(RTLD_DEFAULT, "cuModuleLoadData");
  if (load == libc_dlsym(driver, "cuModuleLoadData")) return is_driver_linked() ? object_of(load).dli_fname : nullptr;
  for (void* const function : {libc_dlsym(RTLD_DEFAULT, "dlsym"), load}) {
    if (!was_asked && !is_ours(function)) return object_of(function).dli_fname;
  }
  return nullptr;
}

[[gnu::destructor]] void warn_if_bypassed() {
  if (is_only_tried) return;
  if (const char* const library = bind_library == nullptr ? library_in_the_way() : nullptr) {
    warn("calls may have gone past kpack. To prevent that, put libkpack_adapter.so in LD_PRELOAD before this library",
         library);
  } else if (!was_asked && has_loaded("libnvidia-ptxjitcompiler")) {
    warn("the driver's compiler was loaded, and no call came through the adapter",
         "the program reaches the driver in a way that cannot be intercepted, such as dlmopen");
  }
}

}  // namespace

void* kpk::preload::libc_dlsym(void* handle, const char* symbol) {
  // The name alone would find this library's own. The C library is behind this one, unless it was preloaded.
  for (void* const where : {RTLD_NEXT, RTLD_DEFAULT}) {
    for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
      if (known_libc_dlsym == nullptr) known_libc_dlsym = reinterpret_cast<Dlsym>(dlvsym(where, "dlsym", version));
    }
  }
  // Volatile, since after a tail call dlsym would take this function's caller for its own.
  void* const volatile found = known_libc_dlsym.load()(handle, symbol);
  return found;
}

void* kpk::preload::engine_function(const char* symbol) {
  void* const engine = open_engine();
  void* const function = engine != nullptr ? libc_dlsym(engine, symbol) : nullptr;
  if (function == nullptr && !has_warned_of_engine.exchange(true)) warn("this program runs without kpack", dlerror());
  dlerror();
  return function;
}

/// `first` and `second` are the arguments of the export `symbol`, and `caller` is where it returns to.
extern "C" [[gnu::used]] void* kpk_choose(void* first, const char* second, const char* symbol, const void* caller) {
  const Hook* const hook = find_hook(symbol);
  if (hook == nullptr) {
    note_function(second);
    return symbol[0] == 'd' ? choose_dlsym(first, second, caller) : choose_dlvsym(first, second);
  }
  void* unknown = nullptr;
  hook->target->compare_exchange_strong(unknown, choose_target(*hook));
  void* const target = *hook->target;
  return target != nullptr ? target : reinterpret_cast<void*>(not_found);
}

/// The start-up code of a library calls this, where it is defined, just before the library's constructors. It is meant
/// for gprof, whose own definition in the program comes first.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] void __gmon_start__() {
  if (void (*const bind)() = bind_library) {
    bind();
    visit_imports_of_object_at(__builtin_return_address(0), kpk::preload::hook_nvrtc_import);
  } else {
    visit_imports_of_object_at(__builtin_return_address(0), [](const kpk::ImportSlot& slot) {
      correct_import(slot);
      watch_import(slot);
      kpk::preload::hook_nvrtc_import(slot);
    });
  }
  if (void (*const listener)() = on_library) listener();
}

/// Otherwise gcc's AddressSanitizer refuses to start behind a preloaded library.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() { return "verify_asan_link_order=0"; }

// The rest is for libkpack.

extern "C" [[gnu::visibility("default")]] void kpk_watch_libraries(void (*listener)()) { on_library = listener; }

/// Says whether anybody may have got a function that takes a symbol. From now on `listener` is called before anybody
/// does.
extern "C" [[gnu::visibility("default")]] bool kpk_watch_symbol_functions(void (*listener)()) {
  // An object that lacks the usual start-up code has not been seen yet.
  const auto look_at = [](dl_phdr_info* object, size_t /*size*/, void* /*data*/) {
    kpk::visit_import_slots(*object, [](const kpk::ImportSlot& slot) {
      if (is_symbol_function(slot.symbol)) has_symbol_function = true;
    });
    return 0;
  };
  if (on_symbol_function == nullptr) dl_iterate_phdr(look_at, nullptr);
  on_symbol_function = listener;
  return has_symbol_function || bind_library != nullptr;
}

extern "C" [[gnu::visibility("default")]] void kpk_bind_late(void (*bind)()) { bind_library = bind; }

/// For an object that was loaded before this library, and that has `address` in it.
extern "C" [[gnu::visibility("default")]] void kpk_hook_nvrtc_imports(const void* address) {
  visit_imports_of_object_at(address, kpk::preload::hook_nvrtc_import);
}

extern "C" [[gnu::visibility("default")]] bool kpk_is_bound_late() { return bind_library != nullptr; }

/// For the tool, which opens this library only to see that it loads.
extern "C" [[gnu::visibility("default")]] void kpk_note_only_tried() { is_only_tried = true; }

/// Has the exports that take a function or a kernel ask again where to go.
extern "C" [[gnu::visibility("default")]] void kpk_hook_handles() {
  for (const Hook& hook : kHooks) {
    if (hook.is_for_deferred_handles) *hook.target = choose_target(hook);
  }
  dlerror();
}

extern "C" [[gnu::visibility("default")]] bool kpk_always_hooks(const char* symbol) {
  const Hook* const hook = find_hook(symbol);
  return hook != nullptr && !hook->is_for_deferred_handles;
}

/// It sees what lies behind this library.
extern "C" [[gnu::visibility("default")]] void* kpk_unhooked_dlsym(void* handle, const char* symbol) {
  return libc_dlsym(handle, symbol);
}
