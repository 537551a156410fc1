// Variables with no kernel beside them, and device functions that others call.
#include "shared.cuh"

__device__ int squares[4] = {0, 1, 4, 9};
__device__ int counter = 100;
__device__ int* pointer_into_squares = &squares[2];
__device__ int large[1 << 18];
__constant__ int factor = 2;

__device__ __noinline__ int count() { return atomicAdd(&counter, 1); }
