#include "common.cuh"

struct Store {
  __device__ static float apply(float /*old*/, float value) { return value; }
};
struct Add {
  __device__ static float apply(float old, float value) { return old + value; }
};
struct Silu {
  __device__ static float apply(float /*old*/, float value) { return value / (1 + expf(-value)); }
};

/// out = Epilogue(out, scale * weights * in). Each block is one warp, and does `Rows` rows.
template <class Weight, int Columns, int Rows, class Epilogue>
__global__ void linear(const Weight* __restrict__ weights, float scale, const float* __restrict__ in, float* out) {
  const size_t first_row = size_t{blockIdx.x} * Rows;
  float sums[Rows] = {};
#pragma unroll
  for (int step = 0; step < Columns / kWarp; ++step) {
    const size_t column = step * kWarp + threadIdx.x;
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      sums[row] += static_cast<float>(weights[(first_row + row) * Columns + column]) * in[column];
    }
  }
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    const float sum = warp_sum(sums[row]) * scale;
    if (threadIdx.x == 0) out[first_row + row] = Epilogue::apply(out[first_row + row], sum);
  }
}

#define LINEAR(Weight, Columns, Rows, Epilogue) \
  template __global__ void linear<Weight, Columns, Rows, Epilogue>(const Weight*, float, const float*, float*);
#define EPILOGUES(...) LINEAR(__VA_ARGS__, Store) LINEAR(__VA_ARGS__, Add) LINEAR(__VA_ARGS__, Silu)
#define TILES(...) EPILOGUES(__VA_ARGS__, 1) EPILOGUES(__VA_ARGS__, 4)
FOR_EACH_WEIGHT(TILES, 64)
FOR_EACH_WEIGHT(TILES, 128)
FOR_EACH_WEIGHT(TILES, 256)
FOR_EACH_WEIGHT(TILES, 512)
FOR_EACH_WEIGHT(TILES, 1024)
FOR_EACH_WEIGHT(TILES, 2048)
