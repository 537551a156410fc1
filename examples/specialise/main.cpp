// Serves requests with a generic kernel from the first moment, and with a specialised one once that is compiled.

#include <cuda_runtime_api.h>

#include <iostream>
#include <kpack/kpack.hpp>

int main() try {
  constexpr int kRounds = 2000;
  const kpack::Loader loader;
  const kpack::Kernel generic = loader.open(GENERIC_PACKAGE).kernel("mix_any");
  const kpack::Package specialised = loader.open(SPECIAL_PACKAGE);

  unsigned* state = nullptr;
  if (cudaMallocManaged(reinterpret_cast<void**>(&state), sizeof *state) != cudaSuccess) return 1;
  const auto serve = [&](const std::optional<kpack::Kernel>& special) {
    *state = 1;
    special ? special->launch({1, 1}, state) : generic.launch({1, 1}, state, kRounds);
    if (cudaDeviceSynchronize() != cudaSuccess) throw std::runtime_error("a kernel failed");
    return *state;
  };

  std::optional<kpack::Kernel> special;
  const unsigned expected = serve(special);
  int requests = 0;
  for (; !special; ++requests) {
    special = specialised.try_kernel("mix<2000>");  // Never waits. The first call starts the compile.
    if (serve(special) != expected) throw std::runtime_error("the two kernels disagree");
  }
  std::cout << "The generic kernel served " << requests
            << " requests, and then the specialised one gave the same result.\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
