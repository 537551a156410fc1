// A program that uses the driver API and knows nothing of kpack. It must pass as it is and under the adapter, on a
// GPU and on the fake driver, where kernels do not run.

#include <dlfcn.h>

#include <array>
#include <bit>
#include <fstream>
#include <set>
#include <thread>

#include "adapter/driver_fixture.hpp"
#include "helpers/balance.hpp"

namespace {

using namespace kpk::test;

TEST_F(Driver, ALibraryAndItsModuleShareKernelsAndVariables) {
  CUlibrary library = load_library();
  CUmodule module = nullptr;
  OK(cuLibraryGetModule(&module, library));
  expect_result(library, "bump", 40);
  expect_result(module, "peek", 41);
  expect_result(module, "seven", 7);
  CUdeviceptr by_library = 0;
  CUdeviceptr by_module = 0;
  OK(cuLibraryGetGlobal(&by_library, nullptr, library, "counter"));
  OK(cuModuleGetGlobal(&by_module, nullptr, module, "counter"));
  EXPECT_EQ(by_library, by_module);
  expect_value(by_library, 41);
  OK(cuLibraryGetGlobal(&by_library, nullptr, library, "lonely"));
  expect_value(by_library, 9);
  EXPECT_EQ(cuModuleUnload(module), CUDA_ERROR_NOT_PERMITTED);
  expect_result(module, kAnonymous, 8);
  OK(cuLibraryUnload(library));
}

TEST_F(Driver, EachLoadHasItsOwnVariables) {
  CUmodule first = load_module();
  CUmodule second = load_module();
  CUdeviceptr in_first = 0;
  CUdeviceptr in_second = 0;
  OK(cuModuleGetGlobal(&in_first, nullptr, first, "counter"));
  OK(cuModuleGetGlobal(&in_second, nullptr, second, "counter"));
  EXPECT_NE(in_first, in_second);
  expect_result(first, "bump", 40);
  OK(cuModuleUnload(first));
  expect_result(second, "peek", 40);
  expect_result(load_module(), "peek", 40);
}

TEST_F(Driver, UnknownNamesAreNotFound) {
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr address = 0;
  EXPECT_EQ(cuLibraryGetKernel(&kernel, load_library(), "absent"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuLibraryGetKernel(&kernel, load_library(), "counter"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuLibraryGetKernel(&kernel, load_library(), nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuLibraryGetManaged(&address, nullptr, load_library(), "counter"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuModuleGetFunction(&function, load_module(), "absent"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuModuleGetGlobal(&address, nullptr, load_module(), "absent"), CUDA_ERROR_NOT_FOUND);
}

TEST_F(Driver, HandlesLeadBackToTheirOwnersAndNames) {
  CUlibrary library = load_library();
  CUkernel kernel = nullptr;
  CUlibrary owner = nullptr;
  const char* name = nullptr;
  OK(cuLibraryGetKernel(&kernel, library, kAnonymous));
  OK(cuKernelGetLibrary(&owner, kernel));
  EXPECT_EQ(owner, library);
  OK(cuKernelGetName(&name, kernel));
  EXPECT_STREQ(name, kAnonymous);

  CUfunction function = nullptr;
  CUmodule of_function = nullptr;
  CUmodule of_library = nullptr;
  OK(cuKernelGetFunction(&function, kernel));
  OK(cuFuncGetName(&name, function));
  EXPECT_STREQ(name, kAnonymous);
  OK(cuFuncGetModule(&of_function, function));
  expect_result(of_function, "seven", 7);
  OK(cuLibraryGetModule(&of_library, library));
  EXPECT_EQ(of_function, of_library);

  CUmodule module = load_module();
  OK(cuModuleGetFunction(&function, module, kAnonymous));
  OK(cuFuncGetModule(&of_function, function));
  EXPECT_EQ(of_function, module);
}

TEST_F(Driver, AFunctionThatTheDriverMadeUnseenLeadsBackToo) {
  // As in a graph node or a profiler's callback.
  auto* const libc_dlsym = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34"));
  auto* const get_unseen = reinterpret_cast<decltype(&cuKernelGetFunction)>(
      libc_dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuKernelGetFunction"));
  const std::array libraries{load_library(), load_library()};
  std::array<CUfunction, 2> functions{};
  for (size_t i = 0; i < libraries.size(); ++i) {
    CUkernel kernel = nullptr;
    OK(cuLibraryGetKernel(&kernel, libraries[i], kAnonymous));
    OK(get_unseen(&functions[i], kernel));
  }
  for (size_t i = 0; i < libraries.size(); ++i) {
    const char* name = nullptr;
    CUmodule expected = nullptr;
    CUmodule module = nullptr;
    OK(cuLibraryGetModule(&expected, libraries[i]));
    OK(cuCtxSetCurrent(i == 0 ? context : nullptr));
    OK(cuFuncGetName(&name, functions[i]));
    OK(cuCtxSetCurrent(context));
    OK(cuFuncGetModule(&module, functions[i]));
    EXPECT_STREQ(name, kAnonymous);
    EXPECT_EQ(module, expected);
  }
}

TEST_F(Driver, CodeOutlivesTheGreenContextThatLoadedIt) {
  CUdevResourceDesc description = nullptr;
  if (CUdevResource all{}, part{}; is_real) {
    unsigned groups = 1;
    OK(driver_function<decltype(cuDeviceGetDevResource)>("cuDeviceGetDevResource")(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    OK(driver_function<decltype(cuDevSmResourceSplitByCount)>("cuDevSmResourceSplitByCount")(&part, &groups, &all,
                                                                                             nullptr, 0, 8));
    OK(driver_function<decltype(cuDevResourceGenerateDesc)>("cuDevResourceGenerateDesc")(&description, &part, 1));
  }
  CUgreenCtx green = nullptr;
  CUcontext as_context = nullptr;
  CUmodule of_library = nullptr;
  OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  OK(cuCtxFromGreenCtx(&as_context, green));
  OK(cuCtxSetCurrent(as_context));
  CUmodule module = load_module();
  OK(cuLibraryGetModule(&of_library, load_library()));
  expect_result(module, "bump", 40);
  OK(cuCtxSetCurrent(context));
  OK(cuGreenCtxDestroy(green));
  expect_result(module, "seven", 7);
  expect_result(module, "peek", 41);
  expect_result(of_library, "seven", 7);
}

TEST_F(Driver, ALibraryStillWorksAfterAFailedUnload) {
  auto* const refuse = reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "fake_refuse_unload"));
  if (refuse == nullptr) GTEST_SKIP() << "only the fake driver can be made to fail an unload";
  CUlibrary library = load_library();
  refuse();
  EXPECT_EQ(cuLibraryUnload(library), CUDA_ERROR_UNKNOWN);
  expect_result(library, "seven", 7);
  OK(cuLibraryUnload(library));
}

TEST_F(Driver, AModuleMayHaveOnlyDeviceFunctions) {
  unsigned count = 1;
  CUmodule module = load_module(kPtxHeader + std::string(".visible .func f() { ret; }\n"));
  OK(cuModuleGetFunctionCount(&count, module));
  EXPECT_EQ(count, 0U);
  OK(cuModuleUnload(module));
}

TEST_F(Driver, EnumerationGivesEveryKernel) {
  const std::set<std::string> expected{"bump", "peek", "seven", kAnonymous};
  std::array<CUkernel, 5> kernels{};
  std::array<CUfunction, 5> functions{};
  unsigned count = 0;
  OK(cuLibraryGetKernelCount(&count, load_library()));
  ASSERT_EQ(count, 4U);
  OK(cuModuleGetFunctionCount(&count, load_module()));
  ASSERT_EQ(count, 4U);
  OK(cuLibraryEnumerateKernels(kernels.data(), 5, load_library()));
  OK(cuModuleEnumerateFunctions(functions.data(), 4, load_module()));
  std::set<std::string> of_library;
  std::set<std::string> of_module;
  for (size_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    OK(cuKernelGetName(&name, kernels[i]));
    of_library.insert(name);
    OK(cuFuncGetName(&name, functions[i]));
    of_module.insert(name);
  }
  EXPECT_EQ(of_library, expected);
  EXPECT_EQ(of_module, expected);
  EXPECT_EQ(kernels[4], nullptr);
}

TEST_F(Driver, CodeComesFromFilesAndNeedNotOutliveTheCall) {
  std::ofstream("program.ptx") << program();
  CUlibrary library = nullptr;
  CUmodule module = nullptr;
  OK(cuLibraryLoadFromFile(&library, "program.ptx", nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuModuleLoad(&module, "program.ptx"));
  std::ofstream("program.ptx") << "gone";
  expect_result(library, "seven", 7);
  expect_result(module, "bump", 40);
  EXPECT_EQ(cuModuleLoad(&module, "absent.ptx"), CUDA_ERROR_FILE_NOT_FOUND);

  std::string text = program() + kernel_ptx("fresh", "mov.u32 %r1, 77;\n");
  module = load_module(text);
  text.assign(text.size(), '?');
  expect_result(module, "fresh", 77);
}

TEST_F(Driver, AModuleStaysInItsContextAndALibraryIsInAll) {
  CUmodule module = load_module();
  CUlibrary library = load_library();
  expect_result(library, "bump", 40);
  CUcontext other = create_context();
  CUfunction function = nullptr;
  OK(cuModuleGetFunction(&function, module, "seven"));
  expect_result(library, "peek", 40);
  expect_result(load_module(), "seven", 7);
  OK(cuCtxDestroy(other));
  OK(cuCtxSetCurrent(context));
  expect_result(function, 7);
  std::thread([&] { OK(cuModuleGetFunction(&function, module, "peek")); }).join();
  expect_result(function, 40);
  expect_result(library, "peek", 41);
}

TEST_F(Driver, ALibraryOutlivesAResetWithFreshVariables) {
  CUlibrary library = load_library();
  for (int round = 0; round < 2; ++round) {
    CUmodule module = nullptr;
    OK(cuLibraryGetModule(&module, library));
    expect_result(module, "bump", 40);
    expect_result(load_module(), "bump", 40);
    OK(cuDevicePrimaryCtxReset(0));
    SetUp();
  }
}

TEST_F(Driver, ALibraryServesEveryDevice) {
  CUlibrary library = load_library();
  int devices = 0;
  OK(cuDeviceGetCount(&devices));
  for (int device = 0; device < devices; ++device) {
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    expect_result(library, "bump", 40);
  }
}

TEST_F(Driver, ThreadsAskForTheSameKernelsAtOnce) {
  CUlibrary library = load_library(program() + kernel_ptx("contested", busy_work(300)));
  std::array<CUkernel, 8> kernels{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(kernels.size());
    for (CUkernel& kernel : kernels)
      threads.emplace_back([&] { OK(cuLibraryGetKernel(&kernel, library, "contested")); });
  }
  EXPECT_EQ(std::set(kernels.begin(), kernels.end()).size(), 1U);
}

TEST_F(Driver, ARegisterLimitIsHonoured) {
  std::string body = ".reg .b32 %v<60>;\n";
  for (int i = 0; i < 60; ++i) body += "ld.volatile.u32 %v" + std::to_string(i) + ", [%rd1];\n";
  for (int i = 59; i >= 0; --i) body += "st.volatile.u32 [%rd1], %v" + std::to_string(i) + ";\n";
  for (const uintptr_t limit : {32, 200}) {
    CUjit_option option = CU_JIT_MAX_REGISTERS;
    auto* value = std::bit_cast<void*>(limit);
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    OK(cuModuleLoadDataEx(&module, (program() + kernel_ptx("hungry", body)).c_str(), 1, &option, &value));
    OK(cuModuleGetFunction(&function, module, "hungry"));
    int registers = 0;
    if (!is_real) continue;
    OK(driver_function<decltype(cuFuncGetAttribute)>("cuFuncGetAttribute")(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS,
                                                                           function));
    EXPECT_EQ(registers > 32, limit > 32) << registers;
  }
}

const Balance kAtStart(Balance::Front::kAdapter);

TEST_F(Driver, AfterTheTestsAboveNoThreadDescriptorOrChildIsLeft) {
  if (is_real || std::getenv("TEST_BALANCE") == nullptr) GTEST_SKIP() << "this takes TEST_BALANCE and the fake driver";
  EXPECT_EQ(kAtStart.leftovers(), "");
}

/// These need the driver's own compiler.
using DriverCompiles = Driver;

TEST_F(DriverCompiles, BadPtxAnywhereFailsTheLoadOfAModuleAndFillsTheLog) {
  const std::string bad = program() + kernel_ptx("broken", "bogus.u32 %r1;\n");
  CUmodule module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, bad.c_str()), CUDA_ERROR_INVALID_PTX);
  std::array<char, 1000> log{'?'};
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values{log.data(), std::bit_cast<void*>(log.size())};
  EXPECT_EQ(cuModuleLoadDataEx(&module, bad.c_str(), 2, options.data(), values.data()), CUDA_ERROR_INVALID_PTX);
  EXPECT_NE(std::string(log.data()).find("bogus"), std::string::npos) << log.data();
  EXPECT_EQ(cuModuleLoadData(&module, std::string(100, '\1').c_str()), CUDA_ERROR_INVALID_IMAGE);
}

TEST_F(DriverCompiles, BadPtxFailsTheLookUpInALibrary) {
  CUkernel kernel = nullptr;
  EXPECT_EQ(cuLibraryGetKernel(&kernel, load_library(program() + kernel_ptx("broken", "bogus.u32 %r1;\n")), "broken"),
            CUDA_ERROR_INVALID_PTX);
}

TEST_F(DriverCompiles, AnOptionThatOnlyTheDriverKnowsWorks) {
  CUjit_option option = CU_JIT_GENERATE_DEBUG_INFO;
  auto* value = std::bit_cast<void*>(uintptr_t{1});
  CUmodule module = nullptr;
  OK(cuModuleLoadDataEx(&module, program().c_str(), 1, &option, &value));
  expect_result(module, "seven", 7);
}

}  // namespace
