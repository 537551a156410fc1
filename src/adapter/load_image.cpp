#include "adapter/load_image.hpp"

#include <algorithm>

#include "driver/device.hpp"

namespace kpk::adapter {

CUresult load_image(const std::string& image, const std::string& kernel, CUcontext context, void*& handle) {
  const ScopedRelaxedCapture relaxed;
  const ScopedContext current(context);
  CUlibrary library = nullptr;
  CUmodule module = nullptr;
  const CUresult result = context == nullptr
                              ? driver().load_library(library, image.data(), kernel.empty() ? nullptr : kernel.c_str())
                              : driver().cuModuleLoadData(&module, image.data());
  if (result == CUDA_SUCCESS) handle = context == nullptr ? static_cast<void*>(library) : module;
  return result;
}

bool blames_image(CUresult result) {
  return result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
         result == CUDA_ERROR_INVALID_SOURCE || result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_NOT_FOUND;
}

bool distrust_cache(const std::vector<std::shared_ptr<Job>>& jobs) {
  return std::ranges::count_if(
             jobs, [](const auto& job) { return job->came_from_cache() && (job->distrust_cache(), true); }) > 0;
}

CUresult load_whole(SplitModule& code, CUcontext context, void*& handle) {
  const std::vector<std::string>& kernels = code.module().kernels;
  for (;;) {
    std::string image;
    try {
      image = code.compiled_whole();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNoImage) throw;
      // The policy forbids compiling, by the driver too.
      code.log().warn(error.what(), " A module that is served whole is cached by running the program once.");
      return CUDA_ERROR_JIT_COMPILATION_DISABLED;
    }
    const CUresult result = load_image(image, kernels.empty() ? "" : kernels[0], context, handle);
    if (!blames_image(result)) return result;
    if (!distrust_cache(code.whole_jobs()))
      fail(ErrorKind::kDriver, "the driver refused the compiled code: ", driver().describe(result));
  }
}

}  // namespace kpk::adapter
