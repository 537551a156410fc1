// A kernel keeps its name and its virtual architecture, and a graph leads back to its host function.
// needs: CUDA 12
#include <cstring>

#include "check.cuh"

namespace {
__global__ void anonymous(int* out) { *out = 5; }
}  // namespace

__global__ void unrelated(int* out, int x) { *out = 3 * x; }

int main() {
  const char* name = nullptr;
  CHECK(cudaFuncGetName(&name, anonymous));
  EXPECT(std::strstr(name, "kernel_identity_cu") != nullptr);
  cudaFuncAttributes attributes{};
  CHECK(cudaFuncGetAttributes(&attributes, unrelated));
  EXPECT(attributes.ptxVersion == 80);

  int* out = device_zeros<int>(1);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  anonymous<<<1, 1, 0, stream>>>(out);
  CHECK(cudaStreamEndCapture(stream, &graph));

  cudaGraphNode_t node = nullptr;
  size_t count = 1;
  cudaKernelNodeParams parameters{};
  CHECK(cudaGraphGetNodes(graph, &node, &count));
  CHECK(cudaGraphKernelNodeGetParams(node, &parameters));
  EXPECT(parameters.func == reinterpret_cast<void*>(anonymous));

  int x = 11;
  void* arguments[] = {static_cast<void*>(&out), &x};
  parameters.func = reinterpret_cast<void*>(unrelated);
  parameters.kernelParams = arguments;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphExecKernelNodeSetParams(executable, node, &parameters));
  CHECK(cudaGraphLaunch(executable, stream));
  EXPECT(read_back(out) == 33);
  std::puts("ok");
}
