// What kpack relies on in the driver. It runs against the fake driver, and on a GPU against the real one.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "compiler/nvptx_compiler.hpp"
#include "driver/device.hpp"
#include "driver/driver.hpp"
#include "gpu/gpu_fixture.hpp"

namespace kpk::test {
namespace {

class DriverConformance : public NeedsDevice {
 protected:
  static CUresult load(const std::string& image, CUlibrary& library) {
    return driver().cuLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  }
  static CUlibrary library_for(Arch arch) {
    CUlibrary library = nullptr;
    const std::string text = ".version 8.0\n.target sm_75\n.address_size 64\n.global .u64 g;\n.entry k()\n{\nret;\n}\n";
    EXPECT_EQ(load(compile_ptx(text, {arch}), library), CUDA_SUCCESS);
    return library;
  }
  static CUkernel working_kernel() {
    CUkernel kernel = nullptr;
    EXPECT_EQ(driver().cuLibraryGetKernel(&kernel, library_for(find_device(0).arch), "k"), CUDA_SUCCESS);
    return kernel;
  }
  static CUresult launch(CUkernel kernel, unsigned blocks, unsigned threads, unsigned shared) {
    return driver().cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), blocks, 1, 1, threads, 1, 1, shared, nullptr,
                                   nullptr, nullptr);
  }
};

TEST_F(DriverConformance, GarbageLoadsAndFailsAtLookUp) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  ASSERT_EQ(load(std::string(256, '\x01'), library), CUDA_SUCCESS);
  EXPECT_EQ(driver().cuLibraryGetKernel(&kernel, library, "k"), CUDA_ERROR_INVALID_IMAGE);
}

TEST_F(DriverConformance, ACubinForAnotherGpuLoadsAndFailsAtLookUp) {
  CUkernel kernel = nullptr;
  const Arch other{find_device(0).arch.number == 87 ? 90U : 87U};  // Orin shares its SASS with no other GPU.
  EXPECT_EQ(driver().cuLibraryGetKernel(&kernel, library_for(other), "k"), CUDA_ERROR_NO_BINARY_FOR_GPU);
}

TEST_F(DriverConformance, UnknownNamesAreNotFound) {
  const ScopedContext context(0);
  CUlibrary library = library_for(find_device(0).arch);
  CUkernel kernel = nullptr;
  CUdeviceptr address = 0;
  size_t size = 0;
  EXPECT_EQ(driver().cuLibraryGetKernel(&kernel, library, "absent"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(driver().cuLibraryGetGlobal(&address, &size, library, "absent"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(driver().cuLibraryGetManaged(&address, &size, library, "absent"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(driver().cuLibraryGetGlobal(&address, &size, library, "g"), CUDA_SUCCESS);
}

TEST_F(DriverConformance, AThreadWithNoContextCanLookUpButNotLaunch) {
  std::thread([] {
    CUkernel kernel = working_kernel();
    CUfunction function = nullptr;
    CUdevice device = 0;
    EXPECT_EQ(driver().cuCtxGetDevice(&device), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(driver().cuKernelGetFunction(&function, kernel), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(launch(kernel, 1, 1, 0), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
}

TEST_F(DriverConformance, ImpossibleLaunchesAreInvalid) {
  const ScopedContext context(0);
  CUkernel kernel = working_kernel();
  EXPECT_EQ(launch(kernel, 0, 1, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(kernel, 1, 1025, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(kernel, 1, 1, 60000), CUDA_ERROR_INVALID_VALUE);
  constexpr CUfunction_attribute kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_EQ(driver().cuKernelSetAttribute(kLimit, 1 << 20, kernel, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver().cuKernelSetAttribute(kLimit, 60000, kernel, 0), CUDA_SUCCESS);
  EXPECT_EQ(launch(kernel, 1, 1, 60000), CUDA_SUCCESS);
}

TEST_F(DriverConformance, AForkedChildIsNotInitialised) {
  const pid_t child = fork();
  int value = 0;
  if (child == 0) _exit(driver().cuDeviceGetCount(&value));
  ASSERT_EQ(waitpid(child, &value, 0), child);
  EXPECT_EQ(WEXITSTATUS(value), CUDA_ERROR_NOT_INITIALIZED);
}

}  // namespace
}  // namespace kpk::test
