// Makes a kernel at run time with NVRTC, for any GPU: also for one that is newer than this NVRTC.
// Usage: nvrtc [NEWEST]. With a number such as 80, it acts as if NVRTC knew no later architecture.

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <iostream>
#include <kpack/kpack.hpp>

namespace {

constexpr const char* kSource = R"(extern "C" __global__ void square(int* x) { *x *= *x; })";

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw std::runtime_error(nvrtcGetErrorString(result));
}

std::vector<int> supported_archs() {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> archs(count);
  check(nvrtcGetSupportedArchs(archs.data()));
  return archs;
}

/// A cubin for an "sm_" option, and PTX for a "compute_" one.
std::string compile(const std::string& option) {
  nvrtcProgram program = nullptr;
  const char* const options = option.c_str();
  check(nvrtcCreateProgram(&program, kSource, "square.cu", 0, nullptr, nullptr));
  check(nvrtcCompileProgram(program, 1, &options));
  const bool is_sass = option.find("=sm_") != std::string::npos;
  size_t size = 0;
  check((is_sass ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(program, &size));
  std::string code(size, '\0');
  check((is_sass ? nvrtcGetCUBIN : nvrtcGetPTX)(program, code.data()));
  check(nvrtcDestroyProgram(&program));
  return code;
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<int> archs = supported_archs();
  if (argc > 1) std::erase_if(archs, [&](int arch) { return arch > std::stoi(argv[1]); });

  const std::string option = kpack::compile_option(kpack::device_info().arch, archs);
  const kpack::Kernel square = kpack::Loader().open_code(compile(option), "square.cu").kernel("square");

  int* x = nullptr;
  if (cudaMallocManaged(reinterpret_cast<void**>(&x), sizeof *x) != cudaSuccess) return 1;
  *x = 12;
  square.launch({1, 1}, x);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::cout << "12 squared is " << *x << ", with " << option << " and by route " << square.info().route << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
