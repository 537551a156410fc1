// libkpack_adapter.so: exports dlsym and the hooked driver functions, and sends each call to libkpack or onwards.
// It needs only the C library, so that a process that never uses CUDA pays next to nothing.

#include <dlfcn.h>
#include <link.h>
#include <strings.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "adapter/hook_list.hpp"

// Each export asks kpk_choose() where to go, and jumps there with its arguments and return address untouched.
// dlsym needs that: RTLD_NEXT and RTLD_DEFAULT are relative to whoever called it.
#if defined(__x86_64__)
#define KPK_JUMP "endbr64\n lea 1f(%rip), %r11\n jmp kpk_forward\n"
asm(R"(
  .text
kpk_forward:
  .irp r, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\r
  .endr
  mov %r11, %rdx
  call kpk_choose
  mov %rax, %r11
  .irp r, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\r
  .endr
  jmp *%r11
)");
#elif defined(__aarch64__)
#define KPK_JUMP "hint 34\n adrp x17, 1f\n add x17, x17, :lo12:1f\n b kpk_forward\n"
asm(R"(
  .text
  .balign 4
kpk_forward:
  stp x29, x30, [sp, -80]!
  stp x0, x1, [sp, 16]
  stp x2, x3, [sp, 32]
  stp x4, x5, [sp, 48]
  stp x6, x7, [sp, 64]
  mov x2, x17
  bl kpk_choose
  mov x16, x0
  ldp x6, x7, [sp, 64]
  ldp x4, x5, [sp, 48]
  ldp x2, x3, [sp, 32]
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 80
  br x16
)");
#else
#error "The adapter supports x86-64 and aarch64."
#endif

#define KPK_EXPORT(symbol, name, since)                                                                               \
  asm(".text\n.balign 16\n.globl " #symbol "\n.type " #symbol ", %function\n" #symbol ":\n" KPK_JUMP ".size " #symbol \
      ", . - " #symbol "\n.pushsection .rodata\n1: .asciz \"" #symbol "\"\n.popsection");
KPK_EXPORT(dlsym, dlsym, 0)
KPK_HOOKS(KPK_EXPORT)

namespace {

using Dlsym = void* (*)(void*, const char*);

struct Hook {
  const char* symbol;
  std::atomic<void*> target;
};
#define KPK_HOOK(symbol, name, since) Hook{#symbol, nullptr},
constinit std::array hooks{KPK_HOOKS(KPK_HOOK)};

constinit std::atomic<Dlsym> next_dlsym = nullptr;
constinit std::atomic<bool> was_asked = false;

Dlsym real_dlsym() {
  // The name alone would find this library's own.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (next_dlsym == nullptr) next_dlsym = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", version));
  }
  return next_dlsym;
}

Hook* find_hook(const char* symbol) {
  // No library call before this test: allocators and sanitizers use dlsym to find those.
  if (symbol == nullptr || symbol[0] != 'c' || symbol[1] != 'u' || symbol[2] < 'A' || symbol[2] > 'Z') return nullptr;
  for (Hook& hook : hooks) {
    if (std::strcmp(hook.symbol, symbol) == 0) return &hook;
  }
  return nullptr;
}

void warn(const char* what, const char* why) {
  const char* const level = std::getenv("KPACK_LOG");
  if (level == nullptr || strcasecmp(level, "off") != 0) std::fprintf(stderr, "kpack: warning: %s: %s\n", what, why);
}

/// Null unless the program has loaded a driver that has it.
void* driver_function(const char* symbol, int mode = RTLD_NOLOAD) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | mode);  // Never closed: the hooks keep its addresses.
  return driver != nullptr ? real_dlsym()(driver, symbol) : nullptr;
}

void* open_engine() {
  constexpr const char* kEngine = "libkpack.so.1";
  if (void* const engine = dlopen(kEngine, RTLD_LAZY)) return engine;
  // Where another library stands in front of dlopen, as a sanitizer does, this one's RUNPATH does not count.
  Dl_info self{};
  std::array<char, PATH_MAX> path{};
  const char* const slash = dladdr(hooks.data(), &self) != 0 ? std::strrchr(self.dli_fname, '/') : nullptr;
  if (slash != nullptr)
    std::snprintf(path.data(), path.size(), "%.*s/%s", static_cast<int>(slash - self.dli_fname), self.dli_fname,
                  kEngine);
  return dlopen(slash != nullptr ? path.data() : kEngine, RTLD_LAZY);
}

void* stand_in_front(Hook& hook, void* function) {
  if (void* const known = hook.target) return known;
  void* const engine = open_engine();
  void* const ask = engine != nullptr ? real_dlsym()(engine, "kpk_adapter_hook") : nullptr;
  if (!was_asked.exchange(true) && ask == nullptr) warn("this program runs without kpack", dlerror());
  dlerror();
  return hook.target =
             ask != nullptr ? reinterpret_cast<void* (*)(const char*, void*)>(ask)(hook.symbol, function) : function;
}

bool is_ours(void* address) {
  Dl_info found{};
  Dl_info self{};
  return dladdr(address, &found) != 0 && dladdr(hooks.data(), &self) != 0 && found.dli_fbase == self.dli_fbase;
}

void* hooked_dlsym(void* handle, const char* symbol) {
  void* const function = driver_function(symbol);
  void* const found = real_dlsym()(handle, symbol);
  if (found == nullptr || (found != function && !is_ours(found))) return found;
  // This library's exports must not pass for a driver.
  return function != nullptr ? stand_in_front(*find_hook(symbol), function) : real_dlsym()(RTLD_NEXT, symbol);
}

int not_found() {
  constexpr int kCudaErrorSharedObjectSymbolNotFound = 302;
  return kCudaErrorSharedObjectSymbolNotFound;
}

[[gnu::destructor]] void warn_if_bypassed() {
  const auto is_jit = [](dl_phdr_info* info, size_t /*size*/, void* /*data*/) {
    return std::strstr(info->dlpi_name, "libnvidia-ptxjitcompiler") != nullptr ? 1 : 0;
  };
  if (was_asked || dl_iterate_phdr(is_jit, nullptr) == 0) return;
  warn("the driver's compiler was loaded, and no call came through the adapter",
       "the program reaches the driver in a way that cannot be intercepted, such as RTLD_DEEPBIND");
}

}  // namespace

/// `first` and `second` are the arguments of the export `symbol`.
extern "C" [[gnu::used]] void* kpk_choose(void* first, const char* second, const char* symbol) {
  Hook* const hook = find_hook(symbol);
  if (hook == nullptr) {
    return reinterpret_cast<void*>(first != RTLD_NEXT && find_hook(second) != nullptr ? hooked_dlsym : real_dlsym());
  }
  if (void* const known = hook->target) return known;
  // The linker drops the driver from a program whose every call these exports satisfy.
  void* const function = driver_function(symbol, RTLD_LOCAL);
  return function != nullptr ? stand_in_front(*hook, function) : reinterpret_cast<void*>(not_found);
}

/// For libkpack's own calls to the driver.
extern "C" [[gnu::visibility("default")]] void* kpk_unhooked_dlsym(void* handle, const char* symbol) {
  return real_dlsym()(handle, symbol);
}
