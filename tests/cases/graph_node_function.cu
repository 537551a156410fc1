// The CUfunction in a captured graph node has the kernel's own name, and its module has the other kernels.
// needs: CUDA 12
#include <cuda.h>
#include <dlfcn.h>

#include <cstring>

#include "check.cuh"

#define DRIVER(name) reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), SPELL(name)))
#define SPELL(symbol) #symbol

namespace {
__global__ void hidden(int* out) { *out = 1; }
}  // namespace

extern "C" __global__ void sibling(int* out) { *out = 2; }

int main() {
  int* out = device_zeros<int>(1);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  hidden<<<1, 1, 0, stream>>>(out);
  CHECK(cudaStreamEndCapture(stream, &graph));

  cudaGraphNode_t node = nullptr;
  size_t count = 1;
  CUDA_KERNEL_NODE_PARAMS parameters{};
  CHECK(cudaGraphGetNodes(graph, &node, &count));
  EXPECT(DRIVER(cuGraphKernelNodeGetParams)(node, &parameters) == CUDA_SUCCESS);

  const char* name = nullptr;
  EXPECT(DRIVER(cuFuncGetName)(&name, parameters.func) == CUDA_SUCCESS);
  EXPECT(std::strstr(name, "graph_node_function_cu") != nullptr);
  CUmodule module = nullptr;
  CUfunction other = nullptr;
  EXPECT(DRIVER(cuFuncGetModule)(&module, parameters.func) == CUDA_SUCCESS);
  EXPECT(DRIVER(cuModuleGetFunction)(&other, module, "sibling") == CUDA_SUCCESS);
  std::puts("ok");
}
