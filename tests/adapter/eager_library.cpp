// A library that needs a kernel while it is being opened, when the dynamic linker holds its lock.

#include <cuda.h>

#include <cstdlib>

#include "helpers/sample_ptx.hpp"

[[gnu::constructor]] static void use_a_kernel() {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  const std::string text = kpk::test::module_ptx({"early", "other"});
  if (cuInit(0) != CUDA_SUCCESS ||
      cuLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0) != CUDA_SUCCESS ||
      cuLibraryGetKernel(&kernel, library, "early") != CUDA_SUCCESS) {
    std::abort();
  }
}
