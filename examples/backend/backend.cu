// An ordinary CUDA back end, which knows nothing of kpack.

#include <utility>

constexpr int kDegrees = 24;

template <int Degree>
__global__ void power(double* value) {
  const double base = *value;
  for (int i = 1; i < Degree; ++i) *value *= base;
}

template <int... Lower>
static void launch(int degree, double* value, std::integer_sequence<int, Lower...> /*all*/) {
  ((degree == Lower + 1 ? power<Lower + 1><<<1, 1>>>(value) : void()), ...);
}

/// `base` to the power of `degree`, which is from 1 to 24. It gives -1 if CUDA fails.
extern "C" double backend_power(double base, int degree) {
  double* value = nullptr;
  cudaMalloc(&value, sizeof base);
  cudaMemcpy(value, &base, sizeof base, cudaMemcpyHostToDevice);
  launch(degree, value, std::make_integer_sequence<int, kDegrees>());
  cudaMemcpy(&base, value, sizeof base, cudaMemcpyDeviceToHost);
  cudaFree(value);
  return cudaGetLastError() == cudaSuccess ? base : -1;
}
