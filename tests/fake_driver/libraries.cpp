// The fake driver's libraries, modules and kernels.

#include <algorithm>
#include <bit>
#include <fstream>
#include <iterator>
#include <utility>

#include "fake_driver/state.hpp"

using namespace fake;

namespace {

CUlib_st& add_library(State& s, const void* image, const std::vector<int>& devices, std::string* log = nullptr) {
  s.record.loading_threads.push_back(std::this_thread::get_id());
  CUlib_st& library = s.libraries.emplace_back();
  const bool is_refused = s.loads_to_refuse-- > 0;
  for (const int device : devices) {
    std::string cubin;
    const CUresult result = is_refused ? s.refusal_result : code_for(image, s.archs[device], cubin, log);
    if (result != CUDA_SUCCESS) {
      library.fault = result;
      continue;
    }
    library.cubins[device] = parse_cubin(cubin);
  }
  return library;
}

template <class Body>
CUresult with_library(CUlibrary library, const Body& body) {
  return call([&](State& s) {
    if (library->unloaded) return CUDA_ERROR_INVALID_HANDLE;
    return library->cubins.empty() ? library->fault : body(s, library->cubins.begin()->second);
  });
}

template <class Body>
CUresult with_module(CUmodule module, const Body& body) {
  return with_library(module->library, [&](State&, const Cubin&) {
    return module->generation == module->context->generation ? body(module->library->cubins.at(module->context->device))
                                                             : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUkernel kernel_in(CUlibrary library, const std::string& name) {
  return &library->kernels.try_emplace(name, CUkern_st{library, name}).first->second;
}

std::optional<std::string> contents_of(const char* path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  return std::string(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
}

std::vector<std::string> first_kernels(const Cubin& cubin, size_t count) {
  std::vector<std::string> names;
  for (const auto& [name, kernel] : cubin.kernels) {
    if (names.size() < count) names.push_back(name);
  }
  return names;
}

CUresult module_in(CUcontext owner, CUlib_st& library, CUmodule& module) {
  if (!library.cubins.contains(owner->device)) return library.fault;
  const auto found = std::ranges::find_if(library.modules, [&](const CUmod_st& each) {
    return each.context == owner && each.generation == owner->generation;
  });
  if (found != library.modules.end()) {
    module = &*found;
    return CUDA_SUCCESS;
  }
  const Cubin& cubin = library.cubins.at(owner->device);
  size_t bytes = 0;
  for (const auto& [name, size] : cubin.variable_sizes) bytes += size;
  if (owner->has_waiter) return held_up();
  if (state().is_memory_full && bytes >= (2 << 20)) return CUDA_ERROR_OUT_OF_MEMORY;
  module = &library.modules.emplace_back(CUmod_st{&library, owner, owner->generation});
  if (!loads_eagerly()) return CUDA_SUCCESS;
  for (const auto& [name, kernel] : cubin.kernels) module->sent[name] = false;
  return CUDA_SUCCESS;
}

/// Faults of the image wait for the first look-up.
CUresult load_into_live_contexts(State& s, CUlib_st& library) {
  std::vector<CUcontext> live;
  for (CUctx_st& context : s.primary_contexts) {
    if (context.retained > 0) live.push_back(&context);
  }
  for (CUctx_st& context : s.other_contexts) {
    if (!context.is_green && context.generation == 0) live.push_back(&context);
  }
  for (CUcontext context : live) {
    CUmodule module = nullptr;
    const CUresult result = module_in(context, library, module);
    if (result != CUDA_SUCCESS && result != library.fault) return result;
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult fake::held_up() {
  if (const char* const seconds = std::getenv("FAKE_CUDA_PATIENCE")) sleep(static_cast<unsigned>(std::stoi(seconds)));
  return CUDA_ERROR_LAUNCH_TIMEOUT;
}

void fake::after_context_made(State& s, CUcontext context) {
  for (CUlib_st& library : s.libraries) {
    CUmodule module = nullptr;
    if (loads_eagerly() && !library.is_module && !library.unloaded) module_in(context, library, module);
  }
}

void fake::release_waiters(State& s) {
  for (CUctx_st& context : s.primary_contexts) context.has_waiter = false;
  for (CUctx_st& context : s.other_contexts) context.has_waiter = false;
  for (CUlib_st& library : s.libraries) {
    for (CUmod_st& module : library.modules) {
      for (auto& [name, is_queued] : module.sent) is_queued = false;
    }
  }
}

CUcontext fake::owner_of_current() {
  return current() != nullptr && current()->is_green ? &state().primary_contexts[current()->device] : current();
}

CUresult fake::module_in_context(CUlib_st& library, CUmodule& module) {
  if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (library.unloaded) return CUDA_ERROR_INVALID_HANDLE;
  if (!library.cubins.contains(current()->device)) return library.fault;
  if (current()->is_green && current()->generation > 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return module_in(owner_of_current(), library, module);
}

void fake::send_kernel(State& s, CUmodule module, const std::string& name) {
  if (module->sent.try_emplace(name, module->context->has_waiter).second) ++s.record.context_loads;
}

CUfunction fake::function_in(CUmodule module, const std::string& name) {
  return reinterpret_cast<CUfunction>(
      &module->functions.try_emplace(name, CUkern_st{module->library, name, module}).first->second);
}

CUresult fake::bring_into_context(State& s, CUkern_st& kernel, CUmodule& module) {
  const CUresult result = module_in_context(*kernel.library, module);
  if (result != CUDA_SUCCESS) return result;
  if (kernel.module != nullptr && kernel.module != module) return CUDA_ERROR_INVALID_HANDLE;
  send_kernel(s, module, kernel.name);
  return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* /*jit*/, void** /*jit_values*/,
                           unsigned /*jit_count*/, CUlibraryOption* options, void** /*values*/, unsigned count) {
  return call([&](State& s) {
    std::vector<int> devices;
    for (const CUctx_st& context : s.primary_contexts) devices.push_back(context.device);
    // As in the real driver, every fault waits for the first look-up.
    *library = &add_library(s, image, devices);
    if (std::count(options, options + count, CU_LIBRARY_BINARY_IS_PRESERVED) > 0) {
      (*library)->preserved = image;
      (*library)->first_byte = *static_cast<const char*>(image);
    }
    ++s.record.library_loads;
    ++s.record.live_libraries;
    return loads_eagerly() ? load_into_live_contexts(s, **library) : CUDA_SUCCESS;
  });
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* jit, void** jit_values,
                               unsigned jit_count, CUlibraryOption* options, void** values, unsigned count) {
  const std::optional<std::string> image = contents_of(path);
  if (!image) return CUDA_ERROR_FILE_NOT_FOUND;
  return cuLibraryLoadData(library, image->c_str(), jit, jit_values, jit_count, options, values, count);
}

CUresult cuLibraryUnload(CUlibrary library) {
  return call([&](State& s) {
    if (std::exchange(s.refuses_unload, false)) return CUDA_ERROR_UNKNOWN;
    if (std::exchange(library->unloaded, true)) return CUDA_ERROR_INVALID_HANDLE;
    if (library->preserved != nullptr && *static_cast<const char*>(library->preserved) != library->first_byte)
      std::abort();
    --s.record.live_libraries;
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return with_library(library, [&](State&, const Cubin& cubin) {
    if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (!cubin.kernels.contains(name)) return CUDA_ERROR_NOT_FOUND;
    *kernel = kernel_in(library, name);
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary library) {
  return with_library(library, [&](State&, const Cubin& cubin) {
    return *count = static_cast<unsigned>(cubin.kernels.size()), CUDA_SUCCESS;
  });
}

CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned capacity, CUlibrary library) {
  return with_library(library, [&](State&, const Cubin& cubin) {
    for (const std::string& name : first_kernels(cubin, capacity)) *kernels++ = kernel_in(library, name);
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return call([&](State&) { return module_in_context(*library, *module); });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name) {
  CUmodule module = nullptr;
  const CUresult result = cuLibraryGetModule(&module, library);
  return result == CUDA_SUCCESS ? cuModuleGetGlobal(address, size, module, name) : result;
}

CUresult cuLibraryGetManaged(CUdeviceptr* /*address*/, size_t* /*size*/, CUlibrary /*library*/, const char* /*name*/) {
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  if (kernel_of(kernel) == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return call([&](State& s) {
    CUmodule module = nullptr;
    const CUresult result = bring_into_context(s, *kernel, module);
    if (result == CUDA_SUCCESS) *function = function_in(module, kernel->name);
    return result;
  });
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) { return *library = kernel->library, CUDA_SUCCESS; }

CUresult cuKernelGetName(const char** name, CUkernel kernel) { return *name = kernel->name.c_str(), CUDA_SUCCESS; }

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  return call([&](State& s) {
    if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    std::string log;
    CUlib_st& code = add_library(s, image, {current()->device}, &log);
    code.is_module = true;
    // The buffer's size is taken to follow it.
    for (unsigned i = 0; i + 1 < count; ++i) {
      if (options[i] != CU_JIT_ERROR_LOG_BUFFER) continue;
      auto* const buffer = static_cast<char*>(values[i]);
      buffer[log.copy(buffer, reinterpret_cast<size_t>(values[i + 1]) - 1)] = '\0';
    }
    return module_in_context(code, *module);
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

int fake::fake_load_privately(void* module, const void* image) {
  return cuModuleLoadData(static_cast<CUmodule*>(module), image);
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) { return cuModuleLoadData(module, image); }

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  const std::optional<std::string> image = contents_of(path);
  return image ? cuModuleLoadData(module, image->c_str()) : CUDA_ERROR_FILE_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) {
  return with_module(module, [&](const Cubin&) {
    if (!module->library->is_module) return CUDA_ERROR_NOT_PERMITTED;
    module->library->unloaded = true;
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return with_module(module, [&](const Cubin& cubin) {
    if (!cubin.kernels.contains(name)) return CUDA_ERROR_NOT_FOUND;
    *function = function_in(module, name);
    send_kernel(state(), module, name);
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return cuLibraryGetKernelCount(count, module->library);
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned capacity, CUmodule module) {
  return with_module(module, [&](const Cubin& cubin) {
    for (const std::string& name : first_kernels(cubin, capacity)) *functions++ = function_in(module, name);
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  return with_module(module, [&](const Cubin& cubin) {
    if (!cubin.variable_sizes.contains(name)) return CUDA_ERROR_NOT_FOUND;
    const uint64_t contents = cubin.initialised.contains(name) ? 1 : 0;
    *address = std::bit_cast<CUdeviceptr>(&module->variables.try_emplace(name, contents).first->second);
    if (size != nullptr) *size = cubin.variable_sizes.at(name);
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  *module = kernel_of(function) != nullptr ? kernel_of(function)->module : nullptr;
  return *module != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuFuncGetName(const char** name, CUfunction function) { return cuKernelGetName(name, kernel_of(function)); }
