// Kernels may have their first launch in a static constructor, or while the process exits.
#include "check.cuh"

__global__ void early(int* out) { *out = 1; }

__global__ void late(int* out) { *out += 10; }

__global__ void unrelated(int* out, int x) { *out *= x; }

struct Outside {
  int* out = device_zeros<int>(1);

  Outside() { early<<<1, 1>>>(out); }
  ~Outside() {
    late<<<1, 1>>>(out);
    EXPECT(read_back(out) == 13);
    std::puts("ok");
  }
} outside;

int main() { unrelated<<<1, 1>>>(outside.out, 3); }
