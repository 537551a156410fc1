// A runtime that loads eagerly never makes a launch wait for a running kernel, so one kernel may wait for a later one.
#include "../check.cuh"

constexpr int kFirstLazyRuntime = 11070;
constexpr long long kMostCycles = 20'000'000'000;

__device__ int unrelated_setting;

__global__ void wait_for_signal(const volatile int* signal, int* received) {
  const long long end = clock64() + kMostCycles;
  while (*received == 0 && clock64() < end) *received = *signal;
}

__global__ void send_signal(volatile int* signal) { *signal = 7 + unrelated_setting; }

int main() {
  int* const signal = device_zeros<int>(1);
  int* const received = device_zeros<int>(1);
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  // Later runtimes may load lazily, and then a program has to load the second kernel itself.
  int version = 0;
  cudaFuncAttributes attributes{};
  CHECK(cudaRuntimeGetVersion(&version));
  if (version >= kFirstLazyRuntime) CHECK(cudaFuncGetAttributes(&attributes, send_signal));
  wait_for_signal<<<1, 1, 0, streams[0]>>>(signal, received);
  send_signal<<<1, 1, 0, streams[1]>>>(signal);
  EXPECT(read_back(received) == 7);
  std::puts("ok");
}
