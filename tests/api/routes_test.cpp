// Each way for code to reach a device, through the API and on the fake driver.

#include <thread>

#include "api/api_fixture.hpp"
#include "binary/fatbin.hpp"
#include "compiler/driver_compiler.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "driver/device.hpp"
#include "driver/driver.hpp"
#include "fake_driver/fake_driver.hpp"
#include "helpers/sample_ptx.hpp"

namespace kpk::test {
namespace {

using Routes = ApiTest;
constexpr int kSm86 = 1;

TEST_F(Routes, AGpuNewerThanTheCompilerGetsUnitsProgressAndTheCacheFromTheDriver) {
  // A GPU that the linked compiler lacks is one that the fake driver lacks too, so the setting stands in for it.
  options.compiler = "driver";
  options.jobs = 2;
  for (const uint64_t cached : {0, 3}) {
    const kpack::Package package = open_kernels({"a", "b", "c"});
    const kpack::Warmup warmup = package.warm_up();
    warmup.wait();
    EXPECT_EQ(warmup.progress().background.done, 3U);
    EXPECT_EQ(warmup.progress().background.cached, cached);
    EXPECT_STREQ(package.kernel("b").info().route, "driver");
  }
  EXPECT_EQ(fake::record().links, 4);  // The first is empty, and loads the driver's compiler.
  options.compiler = "nvptx";
  EXPECT_EQ(open_kernels({"a", "b", "c"}).estimate().units_to_compile, 3U);
}

TEST_F(Routes, TheDriversComplaintsAreReported) {
  options.compiler = "driver";
  const kpack::Package package = open({make_module("m.cu", kPtxHeader + kernel_ptx("bad", "bogus.u32 %r1;\n"))});
  EXPECT_THAT(error_of([&] { package.kernel("bad"); }), AllOf(HasSubstr("the driver for CUDA"), HasSubstr("bogus")));
}

TEST_F(Routes, KeysHoldTheCompilersBuild) {
  const Hash128 text = hash128("text");
  EXPECT_EQ(nvptx_compiler().key_for(text, {{90}}),
            CacheKey::of({cat("nvptxcompiler ", nvptx_version()), "sm_90", "", text.hex()}));
  EXPECT_THAT(split(nvptx_version(), "."), SizeIs(3));
  EXPECT_EQ(driver_compiler().key_for(text, {{90}}),
            CacheKey::of({cat("driver ", driver().version, ' ', driver().build), "sm_90", "", text.hex()}));
  EXPECT_THAT(driver().build, testing::MatchesRegex("libcuda.so.1, [1-9][0-9]* bytes"));
}

TEST_F(Routes, AnImageThatFailsAtLookUpGivesWayToTheNextAndEveryReasonIsKept) {
  const Module module = make_module("m.cu", module_ptx({"a"}), {{90}});
  fake::refuse_loads(1);
  EXPECT_STREQ(open({module}).kernel("a").info().route, "ptx");
  EXPECT_THAT(warnings.all(),
              Contains(AllOf(HasSubstr("(sm_90): CUDA_ERROR_INVALID_IMAGE"), HasSubstr("Trying compute_80"))));
  options.cache_disable = true;
  fake::refuse_loads(3);
  const std::string error = error_of([&] { open({module}).kernel("a"); });
  EXPECT_THAT(split(error, "\n"),
              ElementsAre(HasSubstr("(sm_90)"), HasSubstr("(compute_80)"), HasSubstr("(compute_80)")));
}

TEST_F(Routes, AModuleWithNoImageIsRefusedAtWarmUp) {
  Module module = make_module("m.cu", module_ptx({"a"}), {{86}});
  module.images.pop_back();
  EXPECT_THAT(error_of([&] { open({module}).warm_up(); }),
              AllOf(HasSubstr("m.cu cannot run on device 0 (Fake GPU, sm_90)"),
                    HasSubstr("sm_86  built for another GPU generation")));
}

TEST_F(Routes, PtxOlderThanTheSassIsWarnedOfAndShowsItsVirtualArchitecture) {
  const kpack::Package package = open({make_module("m.cu", module_ptx({"a"}), {{89}})});
  EXPECT_EQ(package.kernel("a").info().virtual_arch, 80U);
  EXPECT_THAT(warnings.all(), ElementsAre(HasSubstr("from compute_80, which is older than its sm_89 SASS")));
}

TEST_F(Routes, CompatibleSassStartsAtOnceAndAnUpgradeIsUsedFromTheNextStart) {
  const Module module = make_module("m.cu", module_ptx({"used", "unused"}), {{80}});
  EXPECT_STREQ(open({module}).kernel("used", kSm86).info().route, "compatible-sass");
  EXPECT_THAT(compiled.all(), IsEmpty());

  options.policy = "upgrade";
  {
    const kpack::Package package = open({module});
    EXPECT_STREQ(package.kernel("used", kSm86).info().route, "compatible-sass");
    eventually([&] { return !compiled.all().empty(); });
    EXPECT_STREQ(package.kernel("used", kSm86).info().route, "compatible-sass");
  }
  EXPECT_THAT(compiled.all(), ElementsAre("used"));
  const kpack::Package package = open({module});
  EXPECT_STREQ(package.kernel("used", kSm86).info().route, "ptx");
  EXPECT_STREQ(package.kernel("unused", kSm86).info().route, "compatible-sass");
}

TEST_F(Routes, NoCompileTakesOnlyWhatIsCached) {
  open_kernels({"a", "b"}).kernel("a");
  options.policy = "no-compile";
  const kpack::Package package = open_kernels({"a", "b"});
  package.kernel("a");
  EXPECT_THAT(error_of([&] { package.kernel("b"); }), HasSubstr("Run 'kpack warm'"));
  EXPECT_THAT(compiled.all(), ElementsAre("a"));
}

TEST_F(Routes, CodeFromMemoryIsCopiedAndSharesTheCacheWithPackages) {
  std::string text = module_ptx({"a", "b"});
  const std::string cubin = compile_ptx(text, {{90}});
  const std::string fatbin =
      write_fatbin({{.kind = FatbinEntry::Kind::kPtx, .arch = {80}, .isa = 800, .stored = text}});
  const kpack::Package package = kpack::Loader(options).open_code(text + '\0', "made.cu");
  text.assign(text.size(), '?');
  EXPECT_STREQ(package.kernel("a").info().module_name, "made.cu");
  EXPECT_STREQ(kpack::Loader(options).open_code(fatbin).kernel("a").info().route, "ptx");
  EXPECT_STREQ(kpack::Loader(options).open_code(cubin).kernel("b").info().route, "exact-sass");
  open_kernels({"a", "b"}).kernel("a");
  EXPECT_THAT(compiled.all(), ElementsAre("a"));
  EXPECT_THAT(error_of([&] { kpack::Loader(options).open_code("__global__ void k() {}"); }),
              HasSubstr("no kind that kpack reads"));
  EXPECT_EQ(kpack::compile_option("sm_120", {80, 90}), "--gpu-architecture=compute_90");
}

TEST_F(Routes, TheDriverCompilesAUnitThatNvptxCompilerRefusesAndTheLoaderBecomesReady) {
  const std::string bytes =
      package_bytes({make_module("m.cu", module_ptx({"usual"}) + kernel_ptx("odd", fake::kDriverOnlyInstruction))});
  const kpack::Loader loader(options);
  const kpack::Package package = loader.open(bytes.data(), bytes.size());
  const kpack::Warmup warmup = package.warm_up({.kernels = {"*"}});
  EXPECT_EQ(status_of([&] { warmup.wait(); }), KPK_ERROR_COMPILE);
  EXPECT_FALSE(loader.progress().ready);
  EXPECT_STREQ(package.kernel("odd").info().route, "driver");
  EXPECT_STREQ(package.kernel("usual").info().route, "ptx");
  EXPECT_THAT(warnings.all(), ElementsAre(AllOf(HasSubstr("cannot compile odd"), HasSubstr("by route driver"))));
  EXPECT_TRUE(loader.progress().ready);
  EXPECT_TRUE(warmup.progress().ready);
  EXPECT_EQ(status_of([&] { loader.open(bytes.data(), bytes.size()).load(); }), KPK_OK);
}

TEST_F(Routes, AnErrorThatIsNotAboutTheImageCostsNeitherTheCachedCubinNorTheRoute) {
  open_kernels({"a"}).kernel("a");
  const kpack::Package package = open_kernels({"a"});
  fake::refuse_loads(1, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(status_of([&] { package.kernel("a"); }), KPK_ERROR_DRIVER);
  EXPECT_STREQ(package.kernel("a").info().route, "ptx");
  EXPECT_THAT(compiled.all(), SizeIs(1));
  EXPECT_THAT(warnings.all(), IsEmpty());
}

TEST_F(Routes, IdleCoresCompileTheSiblingsOfAKernelThatIsAskedFor) {
  options.jobs = 4;
  held_kernel = "gemm<8>";
  const kpack::Package package = open_kernels({"_Z4gemmILi8EEvPj", "_Z4gemmILi16EEvPj", "_Z5otherPj"});
  const std::jthread asker([&] { package.kernel("gemm<8>"); });
  eventually([&] { return compiled.all().size() == 2; });
  gate.open();
  EXPECT_THAT(compiled.all(), UnorderedElementsAre("gemm<8>", "gemm<16>"));
}

TEST_F(Routes, WithWorkerProcessesGuessesReachOtherModulesAndThePackageMayBeClosedMeanwhile) {
  options.jobs = 16;
  options.settings = {{"isolation", "process"}};
  held_kernel = "k<0>";
  std::vector<Module> modules{make_module("used.cu", kPtxHeader + kernel_ptx("_Z1kILi0EEvPj", busy_work(1500)))};
  for (int i = 1; i < 40; ++i) modules.push_back(make_module(cat(i, ".cu"), module_ptx({cat("_Z1kILi", i, "EEvPj")})));
  {
    const kpack::Package package = open(modules);
    const std::jthread asker([&] { package.kernel("k<0>"); });
    eventually([&] { return std::ranges::count(compiled.all(), "k<1>") > 0; });
    gate.open();
  }
  EXPECT_THAT(warnings.all(), IsEmpty());
  const auto times_compiled = [&](const std::string& name) { return std::ranges::count(compiled.all(), name); };
  open(modules).kernel("k<1>");
  EXPECT_EQ(times_compiled("k<1>"), 1);
}

TEST_F(Routes, LookUpsFromAThreadWithNoContextRetainItOnlyOnce) {
  constexpr int kOtherwiseUnused = 3;
  const kpack::Package package = open_kernels({"a"});
  for (int i = 0; i < 3; ++i) package.kernel("a", kOtherwiseUnused);
  driver().cuDevicePrimaryCtxRelease(kOtherwiseUnused);
  EXPECT_EQ(active_primary_context(kOtherwiseUnused), nullptr);
}

}  // namespace
}  // namespace kpk::test
