// Transforms of one to three dimensions, real and complex, in both precisions, with smooth and prime sizes.
#include <cufft.h>
#include <cufftXt.h>

#include <cmath>
#include <vector>

#include "digest.hpp"

template <class Real>
void transform(std::vector<int> shape, cufftType type, const char* type_name) {
  std::string name = type_name;
  size_t count = 2;  // Room for complex numbers, whatever the type.
  for (const int size : shape) {
    name += '_' + std::to_string(size);
    count *= size;
  }
  std::vector<Real> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<Real>(i * 7919 % 1009) / 1009;
  const size_t bytes = count * sizeof(Real);
  void* in = nullptr;
  void* out = nullptr;
  REQUIRE(cudaMalloc(&in, bytes));
  REQUIRE(cudaMalloc(&out, bytes));
  REQUIRE(cudaMemcpy(in, values.data(), bytes, cudaMemcpyHostToDevice));
  REQUIRE(cudaMemset(out, 0, bytes));

  cufftHandle plan = 0;
  REQUIRE(cufftPlanMany(&plan, static_cast<int>(shape.size()), shape.data(), nullptr, 1, 0, nullptr, 1, 0, type, 1));
  const bool is_inverse = type == CUFFT_C2R || type == CUFFT_Z2D;
  REQUIRE(cufftXtExec(plan, in, out, is_inverse ? CUFFT_INVERSE : CUFFT_FORWARD));
  print_digest(name, out, bytes);
  REQUIRE(cufftDestroy(plan));
  REQUIRE(cudaFree(in));
  REQUIRE(cudaFree(out));
}

int main() {
  const std::vector<std::vector<int>> shapes{{64},         {127},      {1000},       {10007},      {1 << 20},
                                             {2048, 2048}, {101, 211}, {64, 64, 64}, {17, 31, 43}, {30, 50, 70}};
  for (const std::vector<int>& shape : shapes) {
    transform<float>(shape, CUFFT_C2C, "c2c");
    transform<float>(shape, CUFFT_R2C, "r2c");
    transform<float>(shape, CUFFT_C2R, "c2r");
    transform<double>(shape, CUFFT_Z2Z, "z2z");
    transform<double>(shape, CUFFT_D2Z, "d2z");
    transform<double>(shape, CUFFT_Z2D, "z2d");
  }
}
