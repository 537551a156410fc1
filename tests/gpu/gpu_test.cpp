#include <cuda_runtime_api.h>

#include <array>
#include <kpack/kpack.hpp>
#include <thread>

#include "compiler/nvptx_compiler.hpp"
#include "gpu/gpu_fixture.hpp"
#include "helpers/sample_ptx.hpp"
#include "os/process.hpp"
#include "os/thread.hpp"
#include "package/import.hpp"
#include "package/pack.hpp"

namespace kpk::test {
namespace {

#define ASSERT_CUDA(call) ASSERT_EQ(call, cudaSuccess)

const char* compiled_route() { return environment_variable("KPACK_COMPILER") == "driver" ? "driver" : "ptx"; }

/// Each test runs by each way in which code reaches the GPU.
class Gpu : public NeedsDevice, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    NeedsDevice::SetUp();
    if (IsSkipped()) return;
    // Pinned host memory can be read while a kernel runs.
    ASSERT_CUDA(cudaMallocHost(reinterpret_cast<void**>(&cells), 1024));
    std::fill_n(cells, 256, 0);
  }

  kpack::Package open(const char* file = "sample.fatbin") {
    Module module = packed_modules(file).at(0);
    module.images = {module.images.back()};
    if (GetParam() == "ExactSass") {
      module.images.push_back(
          bare_image(SharedBytes::own(compile_ptx(module.images[0].read_ptx(), {find_device(0).arch}))));
    }
    bytes = package_bytes({module});
    const auto start = [&] { return kpack::Loader({.cache_dir = cache.path()}).open(bytes.data(), bytes.size()); };
    if (GetParam() == "WarmCache") start().warm_up().wait();
    const kpack::Package package = start();
    EXPECT_EQ(package.estimate().units_to_compile > 0, GetParam() == "ColdPtx");
    return package;
  }

  int result(int index = 0) const {
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    return cells[index];
  }
  static int read(const kpack::Variable& variable) {
    int value = 0;
    EXPECT_EQ(cudaMemcpy(&value, variable.address, sizeof value, cudaMemcpyDefault), cudaSuccess);
    return value;
  }

  /// Runs `action` beside a kernel that does not end until afterwards.
  void beside_a_running_kernel(const kpack::Kernel& spin, const std::function<void()>& action) const {
    volatile int* const flags = cells + 100;
    cudaStream_t stream = nullptr;
    ASSERT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    spin.launch({1, 1, 0, stream}, flags);
    eventually([&] { return flags[0] == 1; });
    std::atomic<bool> done = false;
    const std::jthread watchdog([&] {
      eventually([&] { return done.load(); });
      flags[1] = 1;
    });
    action();
    done = true;
  }

  TemporaryDirectory cache;
  std::string bytes;
  int* cells = nullptr;
};

TEST_P(Gpu, EachInstanceRunsItsOwnCode) {
  const kpack::Package package = open();
  package.kernel("scale<int, 2>").launch({}, cells, 5);
  package.kernel("scale<int, 3>").launch({}, cells + 1, 5);
  const kpack::Kernel built_for = package.kernel("built_for");
  built_for.launch({}, cells + 2);
  EXPECT_EQ(result(0), 10);
  EXPECT_EQ(result(1), 15);
  EXPECT_EQ(result(2), static_cast<int>(10 * built_for.info().virtual_arch));
  EXPECT_STREQ(built_for.info().route, GetParam() == "ExactSass" ? "exact-sass" : compiled_route());
}

TEST_P(Gpu, KernelsAndTheHostShareOneCopyOfEachKindOfVariable) {
  const kpack::Package package = open();
  package.kernel("bump").launch({}, 5);
  package.kernel("read_counter").launch({}, cells);
  EXPECT_EQ(result(), 105);
  EXPECT_EQ(read(package.variable("counter")), 105);

  const std::array weights{1, 2, 3, 4};
  ASSERT_EQ(package.variable("weights").size, sizeof weights);
  ASSERT_CUDA(cudaMemcpy(package.variable("weights").address, weights.data(), sizeof weights, cudaMemcpyDefault));
  package.kernel("weigh").launch({1, 4}, cells);
  EXPECT_EQ(result(3), 40);

  int& balance = *static_cast<int*>(package.variable("balance").address);
  balance += 1;
  package.kernel("deposit").launch({}, 2);
  ASSERT_CUDA(cudaDeviceSynchronize());
  EXPECT_EQ(balance, 10);

  package.kernel("hidden").launch({}, cells);
  EXPECT_EQ(result(), 11);
  EXPECT_EQ(read(package.variable("secret")), 12);
  EXPECT_EQ(read(package.variable("untouched")), 5);
}

TEST_P(Gpu, OldPtxAndRecordedOptionsAreHonoured) {
  const std::string old = ".version 7.3\n.target sm_52\n.address_size 64\n" + kernel_ptx("old", "mov.u32 %r1, 52;\n");
  kpack::Loader({.cache_dir = cache.path()}).open_code(old).kernel("old").launch({}, cells);
  EXPECT_EQ(result(), 52);
  const kpack::Package limited = open("cases/register_limit_and_no_fmad");
  if (GetParam() != "ExactSass") {
    EXPECT_LE(limited.kernel("hungry").info().registers, 32U);
  }
}

TEST_P(Gpu, AFunctionPointerMeansTheSameInEveryKernel) {
  const kpack::Package package = open("cases/function_pointer_across_kernels");
  package.kernel("choose").launch({}, cells + 2, false);
  package.kernel("apply").launch({}, cells + 2, cells, 6, 7);
  EXPECT_EQ(result(), 41);
}

TEST_P(Gpu, LargeSharedMemoryLargeArgumentsAndCooperativeLaunchesWork) {
  const kpack::Package package = open();
  const kpack::Kernel reverse = package.kernel("reverse");
  EXPECT_THROW(reverse.launch({1, 1, 60000}, cells, 15000), kpack::Error);
  reverse.set_attribute(cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
  reverse.launch({1, 1, 60000}, cells, 15000);
  EXPECT_EQ(result(), 14999);

  std::array<int, 3000> large{};
  large[2999] = 77;
  package.kernel("pick").launch({}, cells, large, short{2999});
  EXPECT_EQ(result(), 77);

  package.kernel("count_blocks").launch({dim3(8), 1, 0, nullptr, true}, cells + 10);
  EXPECT_EQ(result(11), 8);
}

TEST_P(Gpu, ResourcesAreTheDriversAndTheHandleSuitsTheRuntime) {
  const kpack::Package package = open();
  for (const kpack::KernelName& name : package.kernel_names()) {
    const kpack::KernelInfo info = package.kernel(name.name).info();
    cudaFuncAttributes attributes{};
    ASSERT_CUDA(cudaFuncGetAttributes(&attributes, info.handle));
    EXPECT_EQ(info.registers, static_cast<uint32_t>(attributes.numRegs)) << name.name;
    EXPECT_EQ(info.shared_bytes, attributes.sharedSizeBytes) << name.name;
    EXPECT_EQ(info.stack_bytes, attributes.localSizeBytes) << name.name;
  }
}

TEST_P(Gpu, AKernelCanBeLookedUpDuringStreamCapture) {
  const kpack::Package package = open();
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ASSERT_CUDA(cudaStreamCreate(&stream));
  ASSERT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  package.kernel("hidden").launch({1, 1, 0, stream}, cells);
  ASSERT_CUDA(cudaStreamEndCapture(stream, &graph));
  EXPECT_EQ(result(), 0);
  ASSERT_CUDA(cudaGraphInstantiate(&executable, graph, 0));
  for (int replay = 0; replay < 2; ++replay) ASSERT_CUDA(cudaGraphLaunch(executable, stream));
  EXPECT_EQ(result(), 12);
}

TEST_P(Gpu, FreshThreadsLookUpAndLaunchAtOnce) {
  const kpack::Package package = open();
  parallel_for(32, 8, [&](size_t i) {
    package.kernel(i % 2 == 0 ? "scale<int, 2>" : "scale<int, 3>").launch({}, cells + i, 1);
  });
  for (int i = 0; i < 32; ++i) EXPECT_EQ(result(i), 2 + i % 2);
}

TEST_P(Gpu, AfterLoadingUpFrontNothingWaitsForARunningKernel) {
  const kpack::Package package = open();
  package.load();
  beside_a_running_kernel(package.kernel("spin"), [&] {
    package.variable("untouched");
    package.kernel("hidden").launch({}, cells);
    EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
  });
  EXPECT_EQ(result(), 11);
}

TEST_P(Gpu, TryingNeverWaitsForARunningKernel) {
  const kpack::Package package = open();
  beside_a_running_kernel(package.kernel("spin"),
                          [&] { eventually([&] { return package.try_kernel("hidden").has_value(); }); });
  package.try_kernel("hidden").value().launch({}, cells);
  EXPECT_EQ(result(), 11);
}

TEST_P(Gpu, APackageMayBeClosedWhileItsKernelRuns) {
  const std::jthread stopper([flags = static_cast<volatile int*>(cells)] {
    eventually([&] { return flags[0] == 1; });
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    flags[1] = 1;
  });
  open().kernel("spin").launch({}, cells);
  EXPECT_EQ(result(), 1);
}

TEST_P(Gpu, KernelsOutliveADeviceReset) {
  const kpack::Kernel kernel = open().kernel("scale<int, 2>");
  ASSERT_CUDA(cudaDeviceReset());
  SetUp();
  kernel.launch({}, cells, 4);
  EXPECT_EQ(result(), 8);
}

INSTANTIATE_TEST_SUITE_P(Routes, Gpu, testing::Values("ExactSass", "ColdPtx", "WarmCache"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace kpk::test
