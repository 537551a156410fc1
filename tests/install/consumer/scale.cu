#include "include/params.hpp"

__managed__ float result;

namespace nn {
template <class T, unsigned Factor, Mode How>
__global__ void scale(float* out, T x, Params params) {
  *out = (How == Mode::kAdd ? x + Factor : x * Factor) + params.offset;
}
template __global__ void scale<float, 2, Mode::kMultiply>(float*, float, Params);
template __global__ void scale<int, 3, Mode::kAdd>(float*, int, Params);
}  // namespace nn

#ifdef BIAS
extern "C" __global__ void add_bias(float* out) { *out += BIAS; }
#endif
