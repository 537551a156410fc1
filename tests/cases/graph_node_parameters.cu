// A graph's node names the kernel that it was given, also after that is changed, and runs it.
#include "check.cuh"

__device__ int step = 3;

__global__ void add_step(int* out) { *out += step; }

__global__ void twice(int* out) { *out *= 2; }

int main() {
  int* out = device_zeros<int>(1);
  void* arguments[] = {static_cast<void*>(&out)};
  cudaKernelNodeParams given{reinterpret_cast<void*>(add_step), dim3(1), dim3(1), 0, arguments, nullptr};
  cudaKernelNodeParams read{};
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &given));
  CHECK(cudaGraphKernelNodeGetParams(node, &read));
  EXPECT(read.func == given.func);

  cudaGraphExec_t runnable = nullptr;
  CHECK(cudaGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  CHECK(cudaGraphLaunch(runnable, nullptr));
  EXPECT(read_back(out) == 3);
  given.func = reinterpret_cast<void*>(twice);
  CHECK(cudaGraphExecKernelNodeSetParams(runnable, node, &given));
  CHECK(cudaGraphLaunch(runnable, nullptr));
  EXPECT(read_back(out) == 6);

  cudaStream_t stream = nullptr;
  size_t count = 1;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  twice<<<1, 1, 0, stream>>>(out);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphGetNodes(graph, &node, &count));
  CHECK(cudaGraphKernelNodeGetParams(node, &read));
  EXPECT(read.func == given.func);
  std::puts("ok");
}
