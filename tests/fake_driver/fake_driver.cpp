#include "fake_driver/fake_driver.hpp"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "binary/cubin.hpp"
#include "support/bytes.hpp"
#include "support/process.hpp"

struct CUctx_st {
  int device;
};

struct CUkern_st {
  const CUlib_st* library;
  const kpk::CubinKernel* code;
  std::map<int, unsigned> shared_limits;
  std::set<int> loaded_on;
};

struct CUlib_st {
  kpk::Cubin cubin;
  std::map<std::string, CUkern_st> kernels;
  std::map<std::string, uint64_t> variables;
  bool unloaded = false;
};

namespace {

constexpr unsigned kDefaultSharedLimit = 48 * 1024;
constexpr int kLargestShared = 227 * 1024;

struct State {
  std::mutex mutex;
  fake::Record record;
  pid_t process = 0;
  int loads_to_refuse = 0;
  std::vector<unsigned> archs;
  std::vector<CUctx_st> contexts;
  std::list<CUlib_st> libraries;  ///< Never freed, so that a stale handle is recognised.
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

struct ContextStack {
  CUcontext items[8];
  int size;
  CUcontext top() const { return size == 0 ? nullptr : items[size - 1]; }
};
thread_local ContextStack stack;

template <class Body>
CUresult call(const Body& body) {
  const std::lock_guard lock(state().mutex);
  return state().process == getpid() ? body(state()) : CUDA_ERROR_NOT_INITIALIZED;
}

template <class Body>
CUresult on_device(int device, const Body& body) {
  return call([&](State& s) {
    if (static_cast<size_t>(device) >= s.archs.size()) return CUDA_ERROR_INVALID_DEVICE;
    body(s);
    return CUDA_SUCCESS;
  });
}

bool runs_on(const CUlib_st& library, unsigned arch) {
  const kpk::Arch built = library.cubin.arch;
  if (built.suffix == kpk::Arch::Suffix::kSpecific) return built.number == arch;
  return built.number / 10 == arch / 10 && built.number <= arch;
}

/// The driver is given no length, and trusts the header.
std::string_view cubin_at(const void* image) {
  const std::string_view unbounded(static_cast<const char*>(image), sizeof(Elf64_Ehdr));
  if (!kpk::looks_like_cubin(unbounded)) return {};
  const auto h = kpk::read_at<Elf64_Ehdr>(unbounded, 0);
  return {static_cast<const char*>(image),
          std::max(h.e_shoff + size_t{h.e_shnum} * h.e_shentsize, h.e_phoff + size_t{h.e_phnum} * h.e_phentsize)};
}

CUresult bring_into_context(State& s, CUkern_st& kernel) {
  if (stack.top() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (kernel.library->unloaded) return CUDA_ERROR_INVALID_HANDLE;
  if (!runs_on(*kernel.library, s.archs[stack.top()->device])) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (kernel.loaded_on.insert(stack.top()->device).second) ++s.record.context_loads;
  return CUDA_SUCCESS;
}

CUresult launch(CUfunction function, std::vector<unsigned> shape, void** arguments, bool cooperative) {
  return call([&](State& s) {
    auto& kernel = *reinterpret_cast<CUkern_st*>(function);
    if (const CUresult result = bring_into_context(s, kernel); result != CUDA_SUCCESS) return result;
    const int device = stack.top()->device;
    const unsigned threads = shape[3] * shape[4] * shape[5];
    const unsigned limit = kernel.shared_limits.try_emplace(device, kDefaultSharedLimit).first->second;
    if (shape[0] * shape[1] * shape[2] == 0 || threads == 0 || threads > 1024 || shape[6] > limit) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    fake::Launch seen{kernel.code->name, device, std::move(shape), {}, cooperative};
    for (const uint32_t size : kernel.code->resources.parameter_sizes) {
      seen.arguments.emplace_back(static_cast<const char*>(*arguments++), size);
    }
    s.record.launches.push_back(std::move(seen));
    return CUDA_SUCCESS;
  });
}

}  // namespace

fake::Record fake::record() {
  const std::lock_guard lock(state().mutex);
  return state().record;
}

void fake::refuse_loads(int count) {
  const std::lock_guard lock(state().mutex);
  state().loads_to_refuse = count;
}

CUresult cuInit(unsigned /*flags*/) {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  if (s.process != 0) return s.process == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
  const std::string devices = kpk::environment_variable("FAKE_CUDA_DEVICES").value_or(fake::kDefaultDevices);
  if (devices == "none") return CUDA_ERROR_NO_DEVICE;
  for (const std::string_view number : kpk::split(devices, ",")) {
    s.contexts.push_back({static_cast<int>(s.archs.size())});
    s.archs.push_back(static_cast<unsigned>(kpk::parse_number(number).value_or(0)));
  }
  s.process = getpid();
  s.record.initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  static const std::map<CUresult, const char*> names{
      {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"},
      {CUDA_ERROR_INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE"},
      {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE"},
      {CUDA_ERROR_NO_BINARY_FOR_GPU, "CUDA_ERROR_NO_BINARY_FOR_GPU"},
  };
  *name = names.contains(error) ? names.at(error) : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGetCount(int* count) {
  return on_device(0, [&](State& s) { *count = static_cast<int>(s.archs.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return on_device(ordinal, [&](State&) { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  return on_device(device, [&](State&) { name[std::string_view("Fake GPU").copy(name, capacity - 1)] = '\0'; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return on_device(device, [&](State& s) {
    const auto arch = static_cast<int>(s.archs[device]);
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? arch / 10 : arch % 10;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return on_device(device, [&](State& s) { *context = &s.contexts[device]; });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return on_device(0, [&](State&) { *context = stack.top(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return on_device(0, [&](State&) { stack.items[stack.size++] = context; });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (stack.size == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *context = stack.items[--stack.size];
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  stack.size = std::max(stack.size - 1, 0);
  return context == nullptr ? CUDA_SUCCESS : cuCtxPushCurrent(context);
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call([&](State&) {
    if (stack.top() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    *device = stack.top()->device;
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* /*jit_options*/, void** /*jit_values*/,
                           unsigned /*jit_count*/, CUlibraryOption* /*options*/, void** /*values*/,
                           unsigned /*count*/) {
  return call([&](State& s) {
    s.record.loading_threads.push_back(std::this_thread::get_id());
    if (cubin_at(code).empty() || s.loads_to_refuse-- > 0) return CUDA_ERROR_INVALID_IMAGE;
    // As in the real driver, a cubin for another GPU loads without complaint.
    *library = &s.libraries.emplace_back(CUlib_st{kpk::read_cubin(cubin_at(code))});
    ++s.record.library_loads;
    ++s.record.live_libraries;
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryUnload(CUlibrary library) {
  return call([&](State& s) {
    if (std::exchange(library->unloaded, true)) return CUDA_ERROR_INVALID_HANDLE;
    --s.record.live_libraries;
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return call([&](State& s) {
    if (library->unloaded) return CUDA_ERROR_INVALID_HANDLE;
    if (std::ranges::none_of(s.archs, [&](unsigned arch) { return runs_on(*library, arch); })) {
      return CUDA_ERROR_NO_BINARY_FOR_GPU;
    }
    const kpk::CubinKernel* const code = library->cubin.find_kernel(name);
    if (code == nullptr) return CUDA_ERROR_NOT_FOUND;
    *kernel = &library->kernels.try_emplace(name, CUkern_st{library, code}).first->second;
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name) {
  return call([&](State&) {
    if (stack.top() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (std::ranges::count(library->cubin.variables, name) == 0) return CUDA_ERROR_NOT_FOUND;
    *address = std::bit_cast<CUdeviceptr>(&library->variables[name]);
    *size = sizeof(uint64_t);
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryGetManaged(CUdeviceptr* /*address*/, size_t* /*size*/, CUlibrary /*library*/, const char* /*name*/) {
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  *function = reinterpret_cast<CUfunction>(kernel);
  return call([&](State& s) { return bring_into_context(s, *kernel); });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > kLargestShared)
    return CUDA_ERROR_INVALID_VALUE;
  return on_device(device, [&](State&) { kernel->shared_limits[device] = value; });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream /*stream*/, void** arguments,
                        void** /*extra*/) {
  return launch(function, {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared}, arguments, false);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream /*stream*/, void** arguments) {
  return launch(function, {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared}, arguments, true);
}
