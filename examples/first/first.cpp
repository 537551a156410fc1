#include <cuda_runtime_api.h>

#include <iostream>
#include <kpack/kpack.hpp>

int main(int argc, char** argv) try {
  const kpack::Kernel saxpy = kpack::Loader().open(argc > 1 ? argv[1] : SAXPY_PACKAGE).kernel("saxpy");
  float* data = nullptr;
  if (cudaMallocManaged(reinterpret_cast<void**>(&data), 2 * sizeof(float)) != cudaSuccess) return 1;
  data[0] = 20;
  data[1] = 2;
  saxpy.launch({1, 1}, 2.0F, &data[0], &data[1]);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::cout << "2 * 20 + 2 = " << data[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
