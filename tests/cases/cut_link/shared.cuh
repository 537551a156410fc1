#pragma once

using Operation = int (*)(int);

extern __device__ int squares[4];
extern __device__ int counter;
extern __device__ int* pointer_into_squares;
extern __device__ int large[1 << 18];
extern __constant__ int factor;
extern __device__ Operation operations[2];

__device__ int count();
__global__ void apply(int* out, int which);
