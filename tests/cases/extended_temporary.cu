// A temporary that a static reference keeps alive is one object for all kernels, although nvcc names it as a literal.
#include "check.cuh"

__device__ int& counter() {
  static int&& value = 5;
  return value;
}

__global__ void put(int value) { counter() = value; }
__global__ void get(int* out) { *out = counter(); }
__global__ void unrelated(int* out, int x) { *out = 3 * x; }

int main() {
  int* out = device_zeros<int>(1);
  put<<<1, 1>>>(42);
  get<<<1, 1>>>(out);
  EXPECT(read_back(out) == 42);
  unrelated<<<1, 1>>>(out, 5);
  EXPECT(read_back(out) == 15);
  std::puts("ok");
}
