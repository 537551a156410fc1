// One constant pointer, and one function's __func__, have one value in all kernels.
#include "check.cuh"

__device__ const char* const kTag = "tag";
__device__ const char* who() { return __func__; }

__global__ void put(const char** slots) {
  slots[0] = kTag;
  slots[1] = who();
}
__global__ void get(const char** slots, int* out) { *out = (slots[0] == kTag) + 2 * (slots[1] == who()); }
__global__ void unrelated(int* out, int x) { *out = 3 * x; }

int main() {
  const char** slots = device_zeros<const char*>(2);
  int* out = device_zeros<int>(1);
  put<<<1, 1>>>(slots);
  get<<<1, 1>>>(slots, out);
  EXPECT(read_back(out) == 3);
  unrelated<<<1, 1>>>(out, 5);
  EXPECT(read_back(out) == 15);
  std::puts("ok");
}
