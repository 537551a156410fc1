#include "common.cuh"

/// Rotates the query and the key in `qkv` by the token's position, and appends the key and the value to the
/// caches. One block a head, and one thread for each pair of elements.
template <int HeadSize>
__global__ void rotate_and_store(float* qkv, float* keys, float* values, int position) {
  const size_t width = size_t{gridDim.x} * HeadSize;
  const size_t at = size_t{blockIdx.x} * HeadSize + size_t{2} * threadIdx.x;
  const float angle = static_cast<float>(position) * powf(10000, -2.0F * static_cast<float>(threadIdx.x) / HeadSize);
  const float sine = __sinf(angle);
  const float cosine = __cosf(angle);
  const auto rotate = [&](const float* from, float* to) {
    const float2 pair{from[0], from[1]};
    to[0] = pair.x * cosine - pair.y * sine;
    to[1] = pair.x * sine + pair.y * cosine;
  };
  rotate(qkv + at, qkv + at);
  rotate(qkv + width + at, keys + position * width + at);
  for (size_t i = at; i < at + 2; ++i) values[position * width + i] = qkv[2 * width + i];
}

/// Attention of one query over `length` cached tokens. One warp a head; dynamic shared memory holds a score
/// for each token.
template <int HeadSize>
__global__ void attend(const float* query, const float* keys, const float* values, int length, float* out) {
  extern __shared__ float scores[];
  const size_t width = size_t{gridDim.x} * HeadSize;
  const size_t head = size_t{blockIdx.x} * HeadSize;
  const int lane = static_cast<int>(threadIdx.x);

  float highest = -INFINITY;
  for (int token = lane; token < length; token += kWarp) {
    float score = 0;
#pragma unroll
    for (int i = 0; i < HeadSize; ++i) score += query[head + i] * keys[token * width + head + i];
    scores[token] = score * rsqrtf(HeadSize);
    highest = fmaxf(highest, scores[token]);
  }
  highest = across_warp(highest, [](float a, float b) { return fmaxf(a, b); });
  float total = 0;
  for (int token = lane; token < length; token += kWarp) total += scores[token] = expf(scores[token] - highest);
  total = warp_sum(total);
  __syncwarp();

  for (int i = lane; i < HeadSize; i += kWarp) {
    float sum = 0;
    for (int token = 0; token < length; ++token) sum += scores[token] * values[token * width + head + i];
    out[head + i] = sum / total;
  }
}

#define HEAD(Size)                                                              \
  template __global__ void rotate_and_store<Size>(float*, float*, float*, int); \
  template __global__ void attend<Size>(const float*, const float*, const float*, int, float*);
HEAD(16)
HEAD(32)
HEAD(64)
HEAD(128)
