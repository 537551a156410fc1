// An address in constant space holds for every kernel of the module, whether it names the variable or not.
#include "check.cuh"

__constant__ int table[4] = {11, 22, 33, 44};
__constant__ int bias = 100;

__device__ int at(size_t address) { return static_cast<const int*>(__cvta_constant_to_generic(address))[2]; }

__global__ void publish(size_t* slot) { *slot = __cvta_generic_to_constant(table); }
__global__ void with_own_constant(const size_t* slot, int* out) { *out = at(*slot) + bias; }
__global__ void with_none(const size_t* slot, int* out) { *out = at(*slot); }
__global__ void unrelated(int* out, int x) { *out = 3 * x; }

int main() {
  auto* slot = device_zeros<size_t>(1);
  int* out = device_zeros<int>(1);
  publish<<<1, 1>>>(slot);
  with_own_constant<<<1, 1>>>(slot, out);
  EXPECT(read_back(out) == 133);
  with_none<<<1, 1>>>(slot, out);
  EXPECT(read_back(out) == 33);
  unrelated<<<1, 1>>>(out, 5);
  EXPECT(read_back(out) == 15);
  std::puts("ok");
}
