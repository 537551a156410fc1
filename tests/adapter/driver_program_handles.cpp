// The part of the driver program that uses handles in every way, and links.

#include <bit>

#include "adapter/driver_fixture.hpp"

namespace {

using namespace kpk::test;

class Handles : public Driver {
 protected:
  static constexpr auto kSharedLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

  void SetUp() override {
    Driver::SetUp();
    OK(cuModuleGetGlobal(&cell, nullptr, load_module(kPtxHeader + std::string(".global .u32 cell;\n")), "cell"));
  }

  static CUkernel kernel_in(CUlibrary library, const char* name) {
    CUkernel kernel = nullptr;
    EXPECT_EQ(cuLibraryGetKernel(&kernel, library, name), CUDA_SUCCESS);
    return kernel;
  }

  static CUfunction function_of(CUkernel kernel) {
    CUfunction function = nullptr;
    EXPECT_EQ(cuKernelGetFunction(&function, kernel), CUDA_SUCCESS);
    return function;
  }

  /// With a variable's address taken first, as an eager runtime does.
  static CUlibrary load_with_address(CUdeviceptr& address, const std::string& text = program()) {
    CUlibrary library = load_library(text);
    EXPECT_EQ(cuLibraryGetGlobal(&address, nullptr, library, "counter"), CUDA_SUCCESS);
    return library;
  }

  CUresult launch(void* handle, unsigned shared) {
    return cuLaunchKernel(static_cast<CUfunction>(handle), 1, 1, 1, 1, 1, 1, shared, nullptr, &argument, nullptr);
  }

  void write(CUdeviceptr address, unsigned value) const {
    if (!is_real) return;
    OK(driver_function<decltype(cuMemcpyHtoD)>("cuMemcpyHtoD")(address, &value, sizeof value));
  }

  CUdeviceptr cell = 0;
  void* argument = &cell;
};

TEST_F(Handles, AnAddressTakenBeforeAnyLaunchIsTheOneThatKernelsUseInEachContext) {
  CUdeviceptr address = 0;
  CUlibrary library = load_with_address(address);
  expect_value(address, 40);
  write(address, 100);
  expect_result(library, "bump", 100);
  expect_result(function_of(kernel_in(library, "peek")), 101);
  expect_value(address, 101);

  CUcontext other = create_context();
  expect_result(library, "bump", 40);
  CUdeviceptr in_other = 0;
  OK(cuLibraryGetGlobal(&in_other, nullptr, library, "counter"));
  EXPECT_NE(in_other, address);
  expect_value(in_other, 41);
  OK(cuCtxDestroy(other));
  OK(cuCtxSetCurrent(context));
  expect_result(library, "peek", 101);

  OK(cuDevicePrimaryCtxReset(0));
  SetUp();
  expect_result(library, "bump", 40);
  OK(cuLibraryGetGlobal(&address, nullptr, library, "counter"));
  expect_value(address, 41);
  OK(cuLibraryUnload(library));
}

TEST_F(Handles, AttributesHoldWhicheverHandleIsSetAndLaunched) {
  for (const char* const name : {"seven", "peek"}) {
    for (const bool launches_kernel : {false, true}) {
      CUdeviceptr address = 0;
      CUkernel kernel = kernel_in(load_with_address(address), name);
      CUfunction function = function_of(kernel);
      void* const launched = launches_kernel ? static_cast<void*>(kernel) : function;
      OK(cuKernelSetCacheConfig(kernel, CU_FUNC_CACHE_PREFER_SHARED, 0));
      OK(cuKernelSetAttribute(kSharedLimit, 50'000, kernel, 0));
      OK(launch(launched, 50'000));
      EXPECT_EQ(launch(launched, 60'000), CUDA_ERROR_INVALID_VALUE);
      OK(cuKernelSetAttribute(kSharedLimit, 60'000, kernel, 0));
      OK(launch(launched, 60'000));

      kernel = kernel_in(load_with_address(address), name);
      function = function_of(kernel);
      OK(cuFuncSetAttribute(function, kSharedLimit, 70'000));
      OK(cuKernelSetAttribute(kSharedLimit, 50'000, kernel, 0));
      OK(launch(launches_kernel ? static_cast<void*>(kernel) : function, 70'000));
      int limit = 0;
      OK(cuFuncGetAttribute(&limit, kSharedLimit, function));
      EXPECT_EQ(limit, 70'000);
    }
  }
}

TEST_F(Handles, AnAttributeOutOfRangeIsRefusedAtOnce) {
  CUkernel kernel = kernel_in(load_library(), "seven");
  EXPECT_EQ(cuKernelSetAttribute(kSharedLimit, 1 << 20, kernel, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuFuncSetAttribute(function_of(kernel_in(load_library(), "seven")), kSharedLimit, 1 << 20),
            CUDA_ERROR_INVALID_VALUE);
  OK(launch(kernel, 0));
}

TEST_F(Handles, EachFormOfLaunchTakesThem) {
  const auto fresh = [] { return reinterpret_cast<CUfunction>(kernel_in(load_library(), "seven")); };
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1};
  OK(cuLaunchCooperativeKernel(fresh(), 1, 1, 1, 1, 1, 1, 0, nullptr, &argument));
  expect_value(cell, 7);
  for (const uint64_t flags : {CU_GET_PROC_ADDRESS_LEGACY_STREAM, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM}) {
    void* found = nullptr;
    write(cell, 0);
    OK(cuGetProcAddress("cuLaunchKernelEx", &found, 12000, flags, nullptr));
    OK(reinterpret_cast<decltype(&cuLaunchKernelEx)>(found)(&config, fresh(), &argument, nullptr));
    expect_value(cell, 7);
  }
}

TEST_F(Handles, AGraphNodeGivesBackWhatItWasGiven) {
  for (const char* const name : {"seven", "peek"}) {
    for (const bool by_kernel : {false, true}) {
      CUdeviceptr address = 0;
      CUkernel kernel = kernel_in(load_with_address(address), name);
      CUDA_KERNEL_NODE_PARAMS given{by_kernel ? nullptr : function_of(kernel), 1, 1, 1, 1, 1, 1, 0, &argument};
      given.kern = by_kernel ? kernel : nullptr;
      CUgraph graph = nullptr;
      CUgraphNode node = nullptr;
      CUDA_KERNEL_NODE_PARAMS read{};
      OK(cuGraphCreate(&graph, 0));
      OK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &given));
      OK(cuGraphKernelNodeGetParams(node, &read));
      EXPECT_EQ(read.func, function_of(kernel));
      EXPECT_EQ(by_kernel ? read.kern : kernel, kernel);
    }
  }
}

TEST_F(Handles, AFirstUseLeavesACaptureIntact) {
  if (!is_real) GTEST_SKIP() << "the fake driver has no streams";
  CUdeviceptr address = 0;
  CUlibrary library = load_with_address(address);
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  OK(driver_function<decltype(cuStreamCreate)>("cuStreamCreate")(&stream, 0));
  OK(driver_function<decltype(cuStreamBeginCapture)>("cuStreamBeginCapture")(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuLibraryGetModule(&module, library));
  OK(cuModuleGetFunction(&function, module, "seven"));
  for (CUfunction each : {function, reinterpret_cast<CUfunction>(kernel_in(library, "bump"))})
    OK(cuLaunchKernel(each, 1, 1, 1, 1, 1, 1, 0, stream, &argument, nullptr));
  OK(driver_function<decltype(cuStreamEndCapture)>("cuStreamEndCapture")(stream, &graph));
}

TEST_F(Handles, TheLinkerJoinsPtxAndTheTargetMayBeNamed) {
  int major = 0;
  int minor = 0;
  OK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  OK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  CUjit_option option = CU_JIT_TARGET;
  auto* value = std::bit_cast<void*>(static_cast<uintptr_t>(10 * major + minor));
  CUlinkState link = nullptr;
  OK(cuLinkCreate(1, &option, &value, &link));
  for (const std::string& body : {".extern .global .u32 far;\n" + kernel_ptx("fetch", "ld.global.u32 %r1, [far];\n"),
                                  std::string(".visible .global .u32 far = 12;\n")}) {
    std::string text = kPtxHeader + body;
    OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, "piece", 0, nullptr, nullptr));
  }
  void* cubin = nullptr;
  size_t size = 0;
  CUmodule module = nullptr;
  OK(cuLinkComplete(link, &cubin, &size));
  OK(cuModuleLoadData(&module, cubin));
  OK(cuLinkDestroy(link));
  expect_result(module, "fetch", 12);
  OK(cuModuleLoadDataEx(&module, program().c_str(), 1, &option, &value));
  expect_result(module, "seven", 7);
}

}  // namespace
