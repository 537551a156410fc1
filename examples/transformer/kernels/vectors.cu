#include "common.cuh"

/// Set by the host.
__constant__ float norm_epsilon;

/// One thread an element.
template <class Weight, int Width>
__global__ void embed(const Weight* table, float scale, int token, float* out) {
  out[threadIdx.x] = static_cast<float>(table[token * Width + threadIdx.x]) * scale;
}

/// One warp. Its instances all read `norm_epsilon`, so kpack keeps them in one unit.
template <int Width>
__global__ void rms_norm(const float* in, float* out) {
  float squares = 0;
  for (unsigned i = threadIdx.x; i < Width; i += kWarp) squares += in[i] * in[i];
  const float factor = rsqrtf(warp_sum(squares) / Width + norm_epsilon);
  for (unsigned i = threadIdx.x; i < Width; i += kWarp) out[i] = in[i] * factor;
}

#define EMBED(Weight, Width) template __global__ void embed<Weight, Width>(const Weight*, float, int, float*);
#define WIDTH(Width) FOR_EACH_WEIGHT(EMBED, Width) template __global__ void rms_norm<Width>(const float*, float*);
WIDTH(64)
WIDTH(128)
WIDTH(256)
WIDTH(512)
