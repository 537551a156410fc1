// A library that launches a kernel while it is being opened, when the dynamic linker holds its lock.
#include "../cases/check.cuh"

__global__ void answer(int* out) { *out = 42; }

__global__ void unrelated(int* out) { *out += 1; }

struct AtLoad {
  AtLoad() {
    int* const out = device_zeros<int>(1);
    answer<<<1, 1>>>(out);
    EXPECT(read_back(out) == 42);
    std::puts("ok");
  }
} at_load;
