// Another library that wraps the driver, and prints each call that it sees. The build makes one of each kind:
//   BY_EXPORT   defines the driver's functions
//   BY_DLSYM    defines dlsym, and answers for them
//   BY_HANDLE   finds the driver by dlopen and the program's dlsym, and not by RTLD_NEXT or the C library's
//   LIMITS      also wraps cuDeviceGetCount, and shows one GPU
//   TRACES      also wraps cuModuleLoadData

#include <dlfcn.h>

#include <cstdio>
#include <cstring>

namespace {

[[maybe_unused]] void* libc_dlsym(void* handle, const char* symbol) {
  return reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34"))(handle, symbol);
}

template <class... Arguments>
int forward(const char* symbol, Arguments... arguments) {
  std::fprintf(stderr, "interposer: %s\n", symbol);
#if defined(BY_DLSYM)
  void* const next = libc_dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
#elif defined(BY_HANDLE)
  void* const next = dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
#else
  void* const next = dlsym(RTLD_NEXT, symbol);
#endif
  return reinterpret_cast<int (*)(Arguments...)>(next)(arguments...);
}

int init(unsigned flags) { return forward("cuInit", flags); }
[[maybe_unused]] int load(void* module, const void* image) { return forward("cuModuleLoadData", module, image); }
[[maybe_unused]] int count_devices(int* count) {
  const int result = forward("cuDeviceGetCount", count);
  *count = 1;
  return result;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

#ifdef BY_EXPORT
int cuInit(unsigned flags) { return init(flags); }
#ifdef TRACES
int cuModuleLoadData(void* module, const void* image) { return load(module, image); }
#endif
#ifdef LIMITS
int cuDeviceGetCount(int* count) { return count_devices(count); }
#endif
#endif

#ifdef BY_DLSYM
void* dlsym(void* handle, const char* symbol) noexcept {
  const auto is = [&](const char* wrapped) { return handle != RTLD_NEXT && std::strcmp(symbol, wrapped) == 0; };
  if (is("cuInit")) return reinterpret_cast<void*>(init);
#ifdef TRACES
  if (is("cuModuleLoadData")) return reinterpret_cast<void*>(load);
#endif
#ifdef LIMITS
  if (is("cuDeviceGetCount")) return reinterpret_cast<void*>(count_devices);
#endif
  return libc_dlsym(handle, symbol);
}
#endif
}
#pragma GCC visibility pop
