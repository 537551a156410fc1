// A texture reference, which CUDA 12 no longer has, is bound by the host and read by two kernels.
#include "../check.cuh"

texture<int, 1> numbers;

__global__ void first(int* out) { *out = tex1Dfetch(numbers, 0); }

__global__ void second(int* out) { *out += tex1Dfetch(numbers, 1); }

int main() {
  const int values[] = {30, 12};
  int* memory = device_zeros<int>(2);
  int* out = device_zeros<int>(1);
  CHECK(cudaMemcpy(memory, values, sizeof values, cudaMemcpyHostToDevice));
  CHECK(cudaBindTexture(nullptr, numbers, memory, sizeof values));
  first<<<1, 1>>>(out);
  second<<<1, 1>>>(out);
  EXPECT(read_back(out) == 42);
  std::puts("ok");
}
