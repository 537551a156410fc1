// With callee.cu, a device link: a function, a variable and a constant cross from one piece to the other.
#include "../check.cuh"

extern __device__ int calls;
extern __constant__ int factor;
__device__ int scale(int x);

__global__ void call(int* out) { *out = scale(7) + factor; }

int main() {
  int* out = device_zeros<int>(1);
  int value = 5;
  CHECK(cudaMemcpyToSymbol(factor, &value, sizeof value));
  call<<<1, 1>>>(out);
  EXPECT(read_back(out) == 40);
  CHECK(cudaMemcpyFromSymbol(&value, calls, sizeof value));
  EXPECT(value == 11);
  std::puts("ok");
}
