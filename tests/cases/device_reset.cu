// A device reset gives variables their first values again, and kernels work on both sides of it.
#include "check.cuh"

__device__ int counter = 10;

__global__ void count(int* out) { *out = ++counter; }

__global__ void unrelated(int* out, int x) { *out = 3 * x; }

__global__ void never_launched(int* out) { *out = -1; }

int main() {
  for (int round = 0; round < 3; ++round) {
    int* out = device_zeros<int>(1);
    count<<<1, 1>>>(out);
    count<<<1, 1>>>(out);
    EXPECT(read_back(out) == 12);
    if (round > 0) unrelated<<<1, 1>>>(out, 11);
    EXPECT(read_back(out) == (round > 0 ? 33 : 12));
    CHECK(cudaDeviceReset());
  }
  std::puts("ok");
}
