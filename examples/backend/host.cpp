// A program that links kpack::adapter, opens its GPU back end at run time, and draws its own progress.

#include <dlfcn.h>

#include <cmath>
#include <iostream>
#include <kpack/kpack.hpp>

int main() try {
  // Before the first CUDA call. Without these two lines the adapter still works, set by the KPACK_ variables.
  const kpack::Loader loader({.log = "warn"});
  const kpack::Adapter adapter(loader);

  void* const backend = dlopen(BACKEND_LIBRARY, RTLD_NOW);
  if (backend == nullptr) throw std::runtime_error(dlerror());
  auto* const power = reinterpret_cast<double (*)(double, int)>(dlsym(backend, "backend_power"));

  const kpack::Warmup warmup = adapter.warm_up({.kernels = {"power"}});
  while (!warmup.wait_for(std::chrono::milliseconds(100))) std::cout << kpack::to_bar(warmup.progress()) << '\n';

  constexpr int kDegrees = 24;
  for (int degree = 1; degree <= kDegrees; ++degree) {
    if (power(2, degree) != std::ldexp(1, degree)) throw std::runtime_error("the back end gave a wrong result");
  }
  const kpack::Counts units = adapter.progress().needed;
  std::cout << "All " << kDegrees << " results are right. " << units.done - units.cached << " units were compiled.\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
