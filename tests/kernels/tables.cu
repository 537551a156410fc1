// Kernels whose constants, globals, literals and shared arrays sit elsewhere in a unit than in the module.
#include <cassert>
#include <cstdio>

__constant__ float first_table[8];
__constant__ float second_table[8];
__constant__ char unused_bytes[3] = {1, 2, 3};
__constant__ float factor = 2;
__constant__ double wide[5] = {1, 2};
__constant__ const double* pointer = wide;
static __constant__ short last_table[100];
__device__ int first_total;
__device__ int second_total;
__shared__ int small_tile[8];
__shared__ int large_tile[100];

__global__ void use_first(float* out) {
  out[0] = first_table[threadIdx.x];
  printf("first %d\n", first_total++);
}

__global__ void use_second(float* out) {
  out[0] = second_table[threadIdx.x] * factor + second_table[3];
  assert(second_total++ >= 0);
  printf("second\n");
}

__global__ void use_pointer(double* out) { out[0] = pointer[threadIdx.x]; }
__global__ void use_last(int* out) { out[0] = last_table[threadIdx.x] + last_table[7]; }

__global__ void use_both_tiles(int* out) {
  small_tile[out[0]] = large_tile[out[1]];
  __syncthreads();
  out[2] = small_tile[out[3]];
}

__global__ void use_large_tile(int* out) {
  large_tile[out[0]] = 1;
  __syncthreads();
  out[1] = large_tile[out[2]] + small_tile[out[3]];
}

__global__ void use_library(double* out) { out[0] = pow(out[1], out[2]) / out[3]; }
__global__ void use_library_too(double* out) { out[0] = pow(out[1], sin(out[2])); }
