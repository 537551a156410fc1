// Kernels whose behaviour depends on being split, compiled and loaded correctly.
#include <cooperative_groups.h>

__device__ int counter = 100;
__constant__ int weights[4];
__managed__ int balance = 7;
__device__ int untouched = 5;

__global__ void bump(int amount) { counter += amount; }
__global__ void read_counter(int* out) { *out = counter; }
__global__ void weigh(int* out) { out[threadIdx.x] = 10 * weights[threadIdx.x]; }
__global__ void deposit(int amount) { balance += amount; }

template <class T, int Factor>
__global__ void scale(T* out, T x) {
  *out = x * Factor;
}
template __global__ void scale<int, 2>(int*, int);
template __global__ void scale<int, 3>(int*, int);
template __global__ void scale<double, 2>(double*, double);

namespace {
__device__ int secret = 11;
__global__ void hidden(int* out) { *out = secret++; }
}  // namespace
void* keep_hidden = reinterpret_cast<void*>(hidden);

__global__ void built_for([[maybe_unused]] int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__;
#endif
}

__global__ void reverse(int* out, int count) {
  extern __shared__ int tile[];
  for (int i = 0; i < count; ++i) tile[i] = i;
  __syncthreads();
  *out = tile[count - 1];
}

__global__ void mirror(int* out) {
  __shared__ int cells[100];
  cells[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = cells[99 - threadIdx.x];
}

__global__ void count_blocks(int* out) {
  atomicAdd(out, 1);
  cooperative_groups::this_grid().sync();
  if (blockIdx.x == 0) out[1] = atomicAdd(out, 0);
}

/// Runs until the host sets `flags[1]`.
__global__ void spin(volatile int* flags) {
  flags[0] = 1;
  while (flags[1] == 0) __nanosleep(1000);
}

__global__ void __maxnreg__(32) spill(unsigned* data, int rounds) {
  unsigned live[64];
  for (int i = 0; i < 64; ++i) live[i] = data[i];
  for (int round = 0; round < rounds; ++round) {
    for (int i = 0; i < 64; ++i) live[i] = live[i] * live[(i + 7) % 64] + round;
  }
  for (int i = 0; i < 64; ++i) data[i] = live[i];
}

struct Large {
  int values[3000];
};
__global__ void pick(int* out, Large large, short index) { *out = large.values[index]; }
