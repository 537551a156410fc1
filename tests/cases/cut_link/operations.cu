// A table of functions' addresses, and the kernel that calls through it.
#include "shared.cuh"

namespace {

__device__ int add_square(int x) { return x + squares[3]; }
__device__ int add_count(int x) { return x + count(); }

}  // namespace

__device__ Operation operations[2] = {add_square, add_count};

__global__ void apply(int* out, int which) { *out = operations[which](1000); }
