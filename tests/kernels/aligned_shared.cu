// The more strictly aligned array moves the base of dynamic shared memory for both kernels.
extern __shared__ __align__(16) char loose[];
extern __shared__ __align__(512) char strict[];

__global__ void use_loose(int* out) {
  __shared__ int fixed[3];
  fixed[out[0]] = loose[out[1]];
  __syncthreads();
  out[2] = fixed[out[3]] + static_cast<int>(__cvta_generic_to_shared(loose));
}

__global__ void use_strict(int* out) { *out = strict[*out]; }
