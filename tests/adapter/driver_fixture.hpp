#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <array>

#include "helpers/sample_ptx.hpp"

namespace kpk::test {

#define OK(call) ASSERT_EQ(call, CUDA_SUCCESS)

constexpr const char* kAnonymous = "_ZN36_GLOBAL__N__a2a01643_4_t_cu_1b2c3d4e4markEPi";

inline std::string program() {
  return kPtxHeader + std::string(".global .u32 counter = 40;\n.global .u32 lonely = 9;\n") +
         kernel_ptx("bump", "atom.global.add.u32 %r1, [counter], 1;\n") +
         kernel_ptx("peek", "ld.global.u32 %r1, [counter];\n") + kernel_ptx("seven", "mov.u32 %r1, 7;\n") +
         kernel_ptx(kAnonymous, "mov.u32 %r1, 8;\n");
}

class Driver : public testing::Test {
 protected:
  void SetUp() override {
    std::array<char, 100> name{};
    OK(cuInit(0));
    OK(cuDeviceGetName(name.data(), name.size(), 0));
    is_real = std::string(name.data()) != "Fake GPU";
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
  }

  /// Kernels store their results in a variable of another module.
  void expect_result(CUfunction function, unsigned expected) const {
    CUmodule cells = nullptr;
    CUdeviceptr cell = 0;
    OK(cuModuleLoadData(&cells, (kPtxHeader + std::string(".global .u32 cell;\n")).c_str()));
    OK(cuModuleGetGlobal(&cell, nullptr, cells, "cell"));
    void* argument = &cell;
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, &argument, nullptr));
    expect_value(cell, expected);
    OK(cuModuleUnload(cells));
  }

  void expect_value(CUdeviceptr address, unsigned expected) const {
    if (!is_real) return;
    unsigned value = 0;
    OK(driver_function<decltype(cuMemcpyDtoH)>("cuMemcpyDtoH")(&value, address, sizeof value));
    EXPECT_EQ(value, expected);
  }

  void expect_result(CUlibrary library, const char* name, unsigned expected) const {
    CUkernel kernel = nullptr;
    OK(cuLibraryGetKernel(&kernel, library, name));
    expect_result(reinterpret_cast<CUfunction>(kernel), expected);
  }

  void expect_result(CUmodule module, const char* name, unsigned expected) const {
    CUfunction function = nullptr;
    OK(cuModuleGetFunction(&function, module, name));
    expect_result(function, expected);
  }

  /// For those that the fake driver lacks.
  template <class Function>
  static Function* driver_function(const char* name) {
    void* function = nullptr;
    cuGetProcAddress(name, &function, 12040, 0, nullptr);
    return reinterpret_cast<Function*>(function);
  }

  static CUlibrary load_library(const std::string& text = program()) {
    CUlibrary library = nullptr;
    EXPECT_EQ(cuLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0), CUDA_SUCCESS);
    return library;
  }

  static CUmodule load_module(const std::string& text = program()) {
    CUmodule module = nullptr;
    EXPECT_EQ(cuModuleLoadData(&module, text.c_str()), CUDA_SUCCESS);
    return module;
  }

  static CUcontext create_context() {
    CUcontext made = nullptr;
#if CUDA_VERSION >= 13000
    EXPECT_EQ(cuCtxCreate(&made, nullptr, 0, 0), CUDA_SUCCESS);
#else
    EXPECT_EQ(cuCtxCreate(&made, 0, 0), CUDA_SUCCESS);
#endif
    return made;
  }

  CUcontext context = nullptr;
  bool is_real = false;
};

}  // namespace kpk::test
