// Each context has its own variables, with their first values, and the runtime serves whichever is current.
#include <cuda.h>
#include <dlfcn.h>

#include "check.cuh"

__device__ int counter = 10;

__global__ void count(int* out) { *out = ++counter; }

__global__ void never_launched(int* out) { *out = -1; }

template <class... Arguments>
int call_driver(const char* symbol, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol))(arguments...);
}

int count_once() {
  int* out = device_zeros<int>(1);
  count<<<1, 1>>>(out);
  int seen_by_host = 0;
  CHECK(cudaMemcpyFromSymbol(&seen_by_host, counter, sizeof(int)));
  EXPECT(read_back(out) == seen_by_host);
  return seen_by_host;
}

int main() {
  EXPECT(count_once() == 11);
  for (int round = 0; round < 2; ++round) {
    CUcontext other = nullptr;
    EXPECT(call_driver("cuCtxCreate_v2", &other, 0U, 0) == CUDA_SUCCESS);
    EXPECT(count_once() == 11);
    EXPECT(count_once() == 12);
    EXPECT(call_driver("cuCtxDestroy_v2", other) == CUDA_SUCCESS);
    EXPECT(count_once() == 12 + round);
  }
  std::puts("ok");
}
