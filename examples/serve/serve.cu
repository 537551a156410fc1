// A program with ordinary launches, which kpack_serve has given the adapter and a profile. It shows a warm-up screen.
#include <iostream>
#include <kpack/kpack.hpp>

template <int Degree>
__global__ void power(double* x) {
  double result = 1;
  for (int i = 0; i < Degree; ++i) result *= *x;
  *x = result;
}

__global__ void halve(double* x) { *x /= 2; }

int main(int argc, char** /*arguments*/) try {
  kpack::prepare([](const kpack::Progress& progress) { std::cerr << '\r' << kpack::to_bar(progress); });
  std::cerr << '\n';

  double* x = nullptr;
  if (cudaMallocManaged(&x, sizeof *x) != cudaSuccess) throw std::runtime_error("there is no usable GPU");
  *x = 2;
  power<3><<<1, 1>>>(x);
  halve<<<1, 1>>>(x);
  power<2><<<1, 1>>>(x);
  if (argc > 1) power<5><<<1, 1>>>(x);  // No profile names this one, so it is compiled if it is ever used.
  if (cudaDeviceSynchronize() != cudaSuccess) throw std::runtime_error("a kernel has failed");
  std::cout << "The result is " << *x << ".\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
