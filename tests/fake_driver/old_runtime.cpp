// A double of CUDA 11.2's runtime, for the fake driver. It finds the driver by dlsym, loads every module by a private
// call, and looks up every kernel and variable at once. Its functions return a CUresult, and suit the script's `call=`.

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <iostream>
#include <list>
#include <map>
#include <sstream>

#include "fake_driver/fake_driver.hpp"

#define SPELL(symbol) #symbol
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FIND(name) decltype(&(::name)) name = reinterpret_cast<decltype(&(::name))>(dlsym(library, SPELL(name)))
#define TRY(...) \
  if (const int result = (__VA_ARGS__); result != 0) return result

namespace {

using fake::fake_load_privately;

struct Registered {
  const void* wrapper;
  std::string names;  ///< With spaces between. Those of variables start with "v".
  std::map<CUcontext, std::map<std::string, uint64_t>> found;
};

struct Runtime {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  FIND(cuInit);
  FIND(cuDevicePrimaryCtxRetain);
  FIND(cuDevicePrimaryCtxReset);
  FIND(cuCtxSetCurrent);
  FIND(cuModuleGetFunction);
  FIND(cuModuleGetGlobal);
  FIND(cuLaunchKernel);
  FIND(fake_load_privately);
  CUresult initialised = cuInit(0);
  CUdevice device = 0;
  CUcontext context = nullptr;
};

std::list<Registered>& modules() {
  static auto* const all = new std::list<Registered>;
  return *all;
}

Runtime& runtime() {
  static Runtime made;
  return made;
}

int load(Registered& module) {
  const Runtime& r = runtime();
  CUmodule loaded = nullptr;
  TRY(r.fake_load_privately(static_cast<void*>(&loaded), module.wrapper));
  std::istringstream names(module.names);
  for (std::string name; names >> name;) {
    CUdeviceptr address = 0;
    CUfunction function = nullptr;
    const CUresult found = name[0] == 'v' ? r.cuModuleGetGlobal(&address, nullptr, loaded, name.c_str())
                                          : r.cuModuleGetFunction(&function, loaded, name.c_str());
    if (found == CUDA_ERROR_NOT_FOUND) continue;
    TRY(found);
    module.found[r.context][name] = address + reinterpret_cast<uintptr_t>(function);
  }
  return 0;
}

int find(const char* name, uint64_t& value) {
  Runtime& r = runtime();
  TRY(r.cuDevicePrimaryCtxRetain(&r.context, r.device));
  TRY(r.cuCtxSetCurrent(r.context));
  for (Registered& module : modules()) {
    if (!module.found.contains(r.context)) TRY(load(module));
    if (module.found[r.context].contains(name)) value = module.found[r.context][name];
  }
  return value != 0 || *name == '\0' ? 0 : CUDA_ERROR_NOT_FOUND;
}

}  // namespace

extern "C" {
#pragma GCC visibility push(default)

const char* old_error_name() { return "cudaErrorInsufficientDriver"; }

void old_register(const void* wrapper, const char* names) { modules().push_back({wrapper, names}); }

void old_unregister(const void* wrapper) {
  modules().remove_if([&](const Registered& module) { return module.wrapper == wrapper; });
}

int old_start(const char* device) {
  uint64_t unused = 0;
  runtime().device = static_cast<int>(std::strtol(device, nullptr, 10));
  return find("", unused);
}

int old_reset(const char* /*unused*/) {
  for (Registered& module : modules()) module.found.erase(runtime().context);
  return runtime().cuDevicePrimaryCtxReset(runtime().device);
}

int old_launch(const char* kernel) {
  uint64_t function = 0;
  TRY(find(kernel, function));
  void* argument = &function;
  return runtime().cuLaunchKernel(reinterpret_cast<CUfunction>(function), 1, 1, 1, 1, 1, 1, 0, nullptr, &argument,
                                  nullptr);
}

int old_print_address(const char* variable) {
  uint64_t address = 0;
  TRY(find(variable, address));
  std::cout << address << '\n';
  return 0;
}

/// Fails if the variable lacks its initial contents.
// NOLINTNEXTLINE(readability-identifier-naming)
int cudaMemcpyFromSymbol(const char* variable) {
  uint64_t address = 0;
  TRY(find(variable, address));
  return *reinterpret_cast<const uint64_t*>(address) == 1 ? 0 : 1;
}

#pragma GCC visibility pop
}
