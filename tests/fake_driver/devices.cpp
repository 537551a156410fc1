// The fake driver's start, devices and contexts.

#include <fstream>
#include <sstream>
#include <utility>

#include "fake_driver/state.hpp"

using namespace fake;

namespace {

struct ContextStack {
  CUcontext items[8];
  int size;
};
thread_local ContextStack stack;

bool meets_capture(CUstream stream) {
  return (stream == nullptr || stream == CU_STREAM_LEGACY) && variable("FAKE_CUDA_CAPTURING");
}

/// In the real driver, even a question about the legacy stream ends any capture of a blocking one.
void refuse_legacy(CUstream stream) {
  if (meets_capture(stream)) std::abort();
}

[[gnu::destructor]] void write_books() {
  const std::optional<std::string> path = variable("FAKE_CUDA_BOOKS");
  if (!path) return;
  call([&](State& s) {
    std::ofstream books(*path);
    for (const CUctx_st& context : s.primary_contexts) books << context.retained << ' ' << context.times_made << '\n';
    return CUDA_SUCCESS;
  });
}

}  // namespace

State& fake::state() {
  static auto* const instance = new State;
  return *instance;
}

CUcontext fake::current() { return stack.size == 0 ? nullptr : stack.items[stack.size - 1]; }

Record fake::record() {
  const std::lock_guard lock(state().mutex);
  return state().record;
}

void fake::refuse_loads(int count, int result) {
  const std::lock_guard lock(state().mutex);
  state().loads_to_refuse = count;
  state().refusal_result = static_cast<CUresult>(result);
}

void fake::fake_refuse_unload() {
  const std::lock_guard lock(state().mutex);
  state().refuses_unload = true;
}

void fake::fake_release() {
  const std::lock_guard lock(state().mutex);
  release_waiters(state());
}

void fake::fake_fill_memory() {
  const std::lock_guard lock(state().mutex);
  state().is_memory_full = true;
}

CUresult cuInit(unsigned /*flags*/) {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  if (s.process != 0) return s.process == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
  const std::string devices = variable("FAKE_CUDA_DEVICES").value_or(kDefaultDevices);
  if (devices == "none") return CUDA_ERROR_NO_DEVICE;
  std::istringstream numbers(devices);
  for (std::string number; std::getline(numbers, number, ',');) {
    s.primary_contexts.push_back({static_cast<int>(s.archs.size())});
    s.archs.push_back(static_cast<unsigned>(std::stoi(number)));
  }
  s.process = getpid();
  s.record.initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = std::stoi(variable("FAKE_CUDA_VERSION").value_or(std::to_string(CUDA_VERSION)));
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* /*status*/) {
  const std::string suffix = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? "_ptsz" : "_v2";
  *function = find_own_function(name + suffix);
  if (*function == nullptr) *function = find_own_function(name);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  static const std::map<CUresult, const char*> names{
      {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"},
      {CUDA_ERROR_INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE"},
      {CUDA_ERROR_INVALID_PTX, "CUDA_ERROR_INVALID_PTX"},
      {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE"},
      {CUDA_ERROR_NO_BINARY_FOR_GPU, "CUDA_ERROR_NO_BINARY_FOR_GPU"},
  };
  *name = names.contains(error) ? names.at(error) : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

bool fake::loads_eagerly() {
  int version = 0;
  cuDriverGetVersion(&version);
  return variable("CUDA_MODULE_LOADING").value_or(version < 12020 ? "EAGER" : "LAZY") == "EAGER";
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return on_device(0, [&](State&) { *mode = loads_eagerly() ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(own, *mode);
  return CUDA_SUCCESS;
}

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
    if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) *value = kLargestShared;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return on_device(device, [&](State& s) {
    *context = &s.primary_contexts[device];
    if ((*context)->retained++ > 0) return;
    ++(*context)->times_made;
    after_context_made(s, *context);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return on_device(device, [&](State& s) {
    if (--s.primary_contexts[device].retained == 0) ++s.primary_contexts[device].generation;
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return on_device(
      device, [&](State& s) { s.primary_contexts[device] = {device, 0, s.primary_contexts[device].generation + 1}; });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  *flags = 0;
  return on_device(device, [&](State& s) { *active = s.primary_contexts[device].retained > 0 ? 1 : 0; });
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned /*flags*/, CUdevice device) {
#else
CUresult cuCtxCreate(CUcontext* context, unsigned /*flags*/, CUdevice device) {
#endif
  return on_device(device, [&](State& s) {
    stack.items[stack.size++] = *context = &s.other_contexts.emplace_back(CUctx_st{device});
    after_context_made(s, *context);
  });
}

CUresult cuCtxDestroy(CUcontext context) {
  if (current() == context) --stack.size;
  return on_device(0, [&](State&) { ++context->generation; });
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc /*resources*/, CUdevice device, unsigned /*flags*/) {
  return on_device(device, [&](State& s) {
    *green = reinterpret_cast<CUgreenCtx>(&s.other_contexts.emplace_back(CUctx_st{.device = device, .is_green = true}));
  });
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  return *context = reinterpret_cast<CUcontext>(green), CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  return on_device(0, [&](State&) { ++reinterpret_cast<CUcontext>(green)->generation; });
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  refuse_legacy(stream);
  if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *green = current()->is_green && stream != CU_STREAM_PER_THREAD ? reinterpret_cast<CUgreenCtx>(current()) : nullptr;
  return CUDA_SUCCESS;
}

/// The double allocates nothing, so an address lies on the GPU whose number is in its upper half.
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto device = static_cast<int>(address >> 32);
  return on_device(device, [&](State&) {
    *static_cast<int*>(value) = attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE      ? CU_MEMORYTYPE_DEVICE
                                : attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? device
                                                                                   : 0;
  });
}

CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) { return CUDA_ERROR_INVALID_VALUE; }

CUresult cuCtxGetCurrent(CUcontext* context) {
  return on_device(0, [&](State&) { *context = current(); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = reinterpret_cast<CUstream>(current());
  return current() != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamDestroy(CUstream /*stream*/) { return CUDA_SUCCESS; }

CUresult cuStreamSynchronize(CUstream /*stream*/) { return CUDA_SUCCESS; }

// A variable is one word here, whatever its size.
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t /*bytes*/, CUstream /*stream*/) {
  return call([&](State&) {
    *reinterpret_cast<uint64_t*>(to) = *reinterpret_cast<const uint64_t*>(from);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  return meets_capture(stream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  refuse_legacy(stream);
  *context = current();
  return *context != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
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

CUresult cuCtxSynchronize() { return current() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS; }

CUresult cuCtxGetDevice(CUdevice* device) {
  return call([&](State&) {
    if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    *device = current()->device;
    return CUDA_SUCCESS;
  });
}
