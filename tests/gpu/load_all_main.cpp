// Compiles and loads every kernel of a package on the GPU, and checks each against the driver's view of it.
// Usage: load_all PACKAGE
#include <cuda_runtime_api.h>

#include <chrono>
#include <iostream>
#include <kpack/kpack.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: load_all PACKAGE");
  const auto start = std::chrono::steady_clock::now();
  const kpack::Loader loader;
  const kpack::Package package = loader.open(argv[1]);
  package.load();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

  const std::vector<kpack::KernelName> names = package.kernel_names();
  for (const kpack::KernelName& name : names) {
    const kpack::KernelInfo info = package.kernel(name.name + " @ " + name.module_name).info();
    cudaFuncAttributes seen{};
    if (cudaFuncGetAttributes(&seen, info.handle) != cudaSuccess ||
        static_cast<uint32_t>(seen.numRegs) != info.registers || seen.sharedSizeBytes != info.shared_bytes) {
      throw std::runtime_error("the driver disagrees about " + name.name);
    }
  }
  std::cout << names.size() << " kernels loaded on " << kpack::device_info().name << " in " << took.count() << " s\n"
            << kpack::to_bar(loader.progress()) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
