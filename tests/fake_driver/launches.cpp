// The fake driver's attributes, launches and kernel nodes.

#include <algorithm>
#include <span>
#include <utility>

#include "fake_driver/state.hpp"

using namespace fake;

struct CUgraphNode_st {
  CUDA_KERNEL_NODE_PARAMS parameters;
};

struct CUevent_st {
  CUstream stream = nullptr;
};

namespace {

std::string number_of(CUstream stream) { return std::to_string(reinterpret_cast<uintptr_t>(stream)); }

constexpr int kSharedLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
constexpr int kCacheConfig = 1000;

/// A launch takes the function's attribute, or else the library's kernel's, whichever of the two it is given.
int attribute_of(CUmodule module, const std::string& name, int attribute) {
  const std::pair key(module->context->device, attribute);
  for (const auto* const all : {&module->functions, &module->library->kernels}) {
    if (all->contains(name) && all->at(name).attributes.contains(key)) return all->at(name).attributes.at(key);
  }
  return attribute == kSharedLimit ? 48 * 1024 : 0;
}

CUresult set_attribute(void* handle, int device, int attribute, int value) {
  CUkern_st* const kernel = kernel_of(handle);
  if (kernel == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if ((attribute != kSharedLimit && attribute != kCacheConfig) || value > kLargestShared)
    return CUDA_ERROR_INVALID_VALUE;
  if (kernel->module != nullptr) device = kernel->module->context->device;
  return call([&](State& s) {
    if (static_cast<size_t>(device) >= s.archs.size()) return CUDA_ERROR_INVALID_DEVICE;
    const auto cubin = kernel->library->cubins.find(device);
    const bool is_known = attribute == kSharedLimit && cubin != kernel->library->cubins.end();
    if (is_known && value + static_cast<int>(cubin->second.kernels.at(kernel->name).shared_bytes) > kLargestShared)
      return CUDA_ERROR_INVALID_VALUE;
    CUmodule module = nullptr;
    if (kernel->module == nullptr && current() != nullptr && current()->device == device) {
      if (const CUresult result = bring_into_context(s, *kernel, module); result != CUDA_SUCCESS) return result;
    }
    kernel->attributes[{device, attribute}] = value;
    return CUDA_SUCCESS;
  });
}

template <class Body>
CUresult in_context(void* handle, const Body& body) {
  return call([&](State& s) {
    CUkern_st* const kernel = kernel_of(handle);
    CUmodule module = nullptr;
    const CUresult result = kernel != nullptr ? bring_into_context(s, *kernel, module) : CUDA_ERROR_INVALID_HANDLE;
    return result == CUDA_SUCCESS ? body(s, *kernel, module) : result;
  });
}

CUresult launch(CUfunction function, std::vector<unsigned> shape, void** arguments, bool cooperative,
                std::vector<std::vector<unsigned>> attributes = {}) {
  return in_context(function, [&](State& s, const CUkern_st& kernel, CUmodule module) {
    const int device = current()->device;
    const unsigned threads = shape[3] * shape[4] * shape[5];
    const auto limit = static_cast<unsigned>(attribute_of(module, kernel.name, kSharedLimit));
    if (shape[0] * shape[1] * shape[2] == 0 || threads == 0 || threads > 1024 || shape[6] > limit)
      return CUDA_ERROR_INVALID_VALUE;
    if (module->sent.at(kernel.name)) return held_up();
    if (kernel.name.find("waiter") != std::string::npos) module->context->has_waiter = true;
    if (kernel.name.find("releaser") != std::string::npos) release_waiters(s);
    Launch seen{kernel.name, device, std::move(shape), {}, cooperative, attributes};
    for (const uint32_t size : kernel.library->cubins.at(device).kernels.at(kernel.name).parameter_sizes) {
      seen.arguments.emplace_back(static_cast<const char*>(*arguments++), size);
    }
    s.record.launches.push_back(std::move(seen));
    return CUDA_SUCCESS;
  });
}

}  // namespace

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
  return set_attribute(kernel, device, attribute, value);
}

CUresult cuKernelSetCacheConfig(CUkernel kernel, CUfunc_cache config, CUdevice device) {
  return set_attribute(kernel, device, kCacheConfig, config);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return set_attribute(function, 0, attribute, value);
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) {
  return set_attribute(function, 0, kCacheConfig, config);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return in_context(function, [&](State&, const CUkern_st& kernel, CUmodule module) {
    return *value = attribute_of(module, kernel.name, attribute), CUDA_SUCCESS;
  });
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device) {
  if (kernel_of(kernel) == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return on_device(device, [&](State&) {
    const auto found = kernel->attributes.find({device, attribute});
    *value = found != kernel->attributes.end() ? found->second : attribute == kSharedLimit ? 48 * 1024 : 0;
  });
}

/// Only threads and shared memory count.
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads, size_t shared) {
  return in_context(function, [&](State&, const CUkern_st&, CUmodule) {
    if (threads <= 0) return CUDA_ERROR_INVALID_VALUE;
    *blocks = std::min(2048 / threads, kLargestShared / std::max(static_cast<int>(shared), 1));
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  static auto* const events = new std::list<CUevent_st>;
  return call([&](State&) {
    if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    *event = &events->emplace_back();
    return CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy(CUevent /*event*/) { return CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return on_device(0, [&](State&) { event->stream = stream; });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return on_device(
      0, [&](State& s) { s.stream_log += number_of(stream) + " waits for " + number_of(event->stream) + '\n'; });
}

const char* fake::fake_take_stream_log() {
  static std::string taken;
  const std::lock_guard lock(state().mutex);
  taken = std::exchange(state().stream_log, {});
  return taken.c_str();
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** arguments,
                        void** /*extra*/) {
  on_device(0, [&](State& s) { s.stream_log += "launch on " + number_of(stream) + '\n'; });
  return launch(function, {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared}, arguments, false);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction function, void** arguments, void** /*extra*/) {
  std::vector<std::vector<unsigned>> attributes;
  for (const CUlaunchAttribute& each : std::span(c->attrs, c->numAttrs)) {
    const auto& words = each.value.clusterDim;
    if (each.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && c->gridDimX % words.x != 0)
      return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    attributes.push_back({each.id, words.x, words.y, words.z});
  }
  return launch(function,
                {c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ, c->sharedMemBytes},
                arguments, false, attributes);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig* config,
                                                                         CUfunction function, void** arguments,
                                                                         void** extra) {
  return cuLaunchKernelEx(config, function, arguments, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream /*stream*/, void** arguments) {
  return launch(function, {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared}, arguments, true);
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) { return *graph = nullptr, CUDA_SUCCESS; }

/// The node names the function in its context, and the kernel too if it was given one.
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph /*graph*/, const CUgraphNode* /*before*/, size_t /*count*/,
                              const CUDA_KERNEL_NODE_PARAMS* parameters) {
  static auto* const nodes = new std::list<CUgraphNode_st>;
  void* const given = parameters->func != nullptr ? static_cast<void*>(parameters->func) : parameters->kern;
  return in_context(given, [&](State&, CUkern_st& kernel, CUmodule module) {
    *node = &nodes->emplace_back(CUgraphNode_st{*parameters});
    (*node)->parameters.func = function_in(module, kernel.name);
    (*node)->parameters.kern = kernel.module == nullptr ? &kernel : nullptr;
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  return *parameters = node->parameters, CUDA_SUCCESS;
}
