#include <filesystem>
#include <fstream>
#include <thread>

#include "api/api_fixture.hpp"
#include "binary/fatbin.hpp"
#include "driver/device.hpp"
#include "driver/driver.hpp"
#include "os/thread.hpp"
#include "package/format.hpp"
#include "store/entry.hpp"

namespace kpk::test {
namespace {

using Load = ApiTest;

TEST_F(Load, OpeningAndCompilingForANamedArchitectureNeverTouchCuda) {
  if (fake::record().initialised) GTEST_SKIP() << "this needs a process of its own, which ctest gives it";
  const size_t threads = list_directory("/proc/self/task").size();
  const kpack::Package package = open_kernels({"a"});
  EXPECT_EQ(package.kernel_names().at(0).module_name, "m.cu");
  EXPECT_EQ(list_directory("/proc/self/task").size(), threads);
  package.warm_up({.arch = "sm_100"}).wait();
  EXPECT_THAT(compiled.all(), ElementsAre("a"));
  EXPECT_FALSE(fake::record().initialised);
}

TEST_F(Load, ExactSassNeedsNoCompileAndOneLibrary) {
  const int loads = fake::record().library_loads;
  const kpack::Package package = open({make_module("m.cu", module_ptx({"a", "b"}), {{90}})});
  package.warm_up().wait();
  EXPECT_STREQ(package.kernel("a").info().route, "exact-sass");
  package.kernel("b");
  EXPECT_THAT(compiled.all(), IsEmpty());
  EXPECT_THAT(entries_in(cache.path()), IsEmpty());
  EXPECT_EQ(fake::record().library_loads, loads + 1);
}

TEST_F(Load, OnlyTheKernelAskedForIsCompiledAndTheCallerLoadsIt) {
  const kpack::Kernel kernel = open_kernels({"a", "b", "c"}).kernel("b");
  EXPECT_THAT(compiled.all(), ElementsAre("b"));
  EXPECT_EQ(fake::record().loading_threads.back(), std::this_thread::get_id());
  const kpack::KernelInfo info = kernel.info();
  EXPECT_STREQ(info.route, "ptx");
  EXPECT_STREQ(info.name, "b");
  EXPECT_EQ(info.virtual_arch, 80U);
  EXPECT_EQ(info.parameter_count, 1U);
  EXPECT_GT(info.registers, 0U);
}

TEST_F(Load, AWarmStartReadsNoPtx) {
  Module module = make_module("m.cu", module_ptx({"a"}));
  open({module}).kernel("a");
  module.images[0].code.checksum = 0;
  EXPECT_EQ(status_of([&] { open({module}).kernel("a"); }), KPK_OK);
  EXPECT_THAT(compiled.all(), ElementsAre("a"));
  EXPECT_THAT(error_of([&] { open({module}).kernel("a", 1); }), HasSubstr("the package is damaged"));
}

TEST_F(Load, OtherOptionsOrAnotherTargetMissAndAnotherNameDoesNot) {
  Module module = make_module("m.cu", module_ptx({"a"}));
  open({module}).kernel("a");
  module.name = "renamed.cu";
  module.images[0].options = "-v";
  open({module}).kernel("a");
  EXPECT_THAT(compiled.all(), SizeIs(1));
  open({module}).kernel("a", 1);
  EXPECT_THAT(compiled.all(), SizeIs(2));
  module.images[0].options = "--fmad false";
  open({module}).kernel("a");
  EXPECT_THAT(compiled.all(), SizeIs(3));
}

TEST_F(Load, APlanFromAnotherSplitterIsMadeAgainAndCached) {
  Module module = make_module("m.cu", module_ptx({"a", "b"}));
  module.images[0].splitter_version = ptx::kSplitterVersion + 1;
  module.images[0].plan = Blob::compress("in a form that this version cannot read", 1);
  open({module}).kernel("b");
  module.images[0].code.checksum = 0;
  open({module}).kernel("b");
  EXPECT_THAT(compiled.all(), ElementsAre("b"));
}

TEST_F(Load, TheSameTextWithFastCompileGetsAPlanOfItsOwn) {
  Module module = make_module("m.cu", module_ptx({"a", "b"}));
  module.images[0].splitter_version = 1;
  const kpack::Package split = open({module});
  split.kernel("a");
  module.images[0].options = "-Ofc max";
  open({module}).kernel("a");
  EXPECT_THAT(compiled.all(), ElementsAre("a", "a and 1 more"));
}

TEST_F(Load, AModuleWithAnUnknownEntryGoesToTheDriverAsItIs) {
  const std::string text = module_ptx({"a"});
  Module module = make_module("m.cu", text);
  const std::string fatbin =
      write_fatbin({{.kind = FatbinEntry::Kind::kPtx, .arch = {80}, .isa = 800, .stored = text}});
  module.images.push_back({.kind = Image::Kind::kFatbin, .code = Blob::raw({fatbin})});
  const kpack::Kernel kernel = open({module}).kernel("a");
  kernel.launch({}, nullptr);
  EXPECT_STREQ(kernel.info().route, "driver");
  EXPECT_EQ(fake::record().launches.back().kernel, "a");
  EXPECT_THAT(compiled.all(), IsEmpty());
}

TEST_F(Load, EachArchitectureIsCompiledOnceAndAGpuWithNoImageFailsAlone) {
  const kpack::Package package = open({make_module("m.cu", replace_all(module_ptx({"a"}), "sm_80", "sm_90"))});
  for (const int device : {0, 2, 3}) package.kernel("a", device);
  EXPECT_THAT(compiled.all(), SizeIs(2));
  EXPECT_THAT(error_of([&] { package.kernel("a", 1); }), HasSubstr("m.cu cannot run on device 1 (Fake GPU, sm_86)"));
  EXPECT_EQ(status_of([&] { package.warm_up({.device = 1}); }), KPK_ERROR_NO_IMAGE);
  EXPECT_EQ(status_of([&] { package.kernel("a", 4); }), KPK_ERROR_NO_DEVICE);
}

TEST_F(Load, TheCurrentDeviceIsThatOfTheThreadsContext) {
  const ScopedContext context(1);
  EXPECT_STREQ(kpack::device_info().arch, "sm_86");
  open({make_module("m.cu", module_ptx({"a"}), {{80}})}).kernel("a").launch({}, nullptr);
  EXPECT_EQ(fake::record().launches.back().device, 1);
  EXPECT_THAT(compiled.all(), IsEmpty());
}

TEST_F(Load, ManyThreadsShareOneCompileAndOneLibrary) {
  const int loads = fake::record().library_loads;
  const kpack::Package package = open_kernels({"a"});
  std::vector<CUkernel> handles(16);
  parallel_for(handles.size(), 16, [&](size_t i) { handles[i] = package.kernel("a").handle(); });
  EXPECT_THAT(handles, Each(handles[0]));
  EXPECT_THAT(compiled.all(), SizeIs(1));
  EXPECT_EQ(fake::record().library_loads, loads + 1);
}

TEST_F(Load, IdenticalUnitsShareACompileButNeverAVariable) {
  const std::string text = kPtxHeader + (".global .u64 g;\n" + kernel_ptx("a", "ld.global.u32 %r1, [g];\n"));
  const kpack::Package package = open({make_module("x.cu", text), make_module("y.cu", text)});
  EXPECT_EQ(status_of([&] { package.variable("g"); }), KPK_ERROR_AMBIGUOUS);
  EXPECT_NE(package.variable("g @ x.cu").address, package.variable("g @ y.cu").address);
  EXPECT_THAT(compiled.all(), SizeIs(1));
}

TEST_F(Load, TryingNeverWaitsForACompileNorLoadsIntoAContext) {
  held_kernel = "a";
  const kpack::Package package = open_kernels({"a"});
  const int context_loads = fake::record().context_loads;
  EXPECT_FALSE(package.try_kernel("a"));
  wait_until_held();
  EXPECT_FALSE(package.try_kernel("a"));
  gate.open();
  eventually([&] { return package.try_kernel("a").has_value(); });
  EXPECT_EQ(fake::record().context_loads, context_loads);
}

TEST_F(Load, AfterLoadingUpFrontNothingLoads) {
  std::vector<Module> modules = packed_modules("sample.fatbin");
  modules.push_back(make_module("sass.cu", module_ptx({"a", "b"}), {{90}}));
  const kpack::Package package = open(modules);
  package.load();
  const fake::Record before = fake::record();
  for (const kpack::KernelName& kernel : package.kernel_names()) EXPECT_TRUE(package.try_kernel(kernel.name));
  package.variable("untouched");
  package.kernel("hidden").launch({}, nullptr);
  package.kernel("b").launch({}, nullptr);
  EXPECT_EQ(fake::record().library_loads, before.library_loads);
  EXPECT_EQ(fake::record().context_loads, before.context_loads);
}

TEST_F(Load, CodeStaysLoadedUntilItsLastHandleGoes) {
  const int live = fake::record().live_libraries;
  std::optional<kpack::Kernel> kernel = open_kernels({"a"}).kernel("a");
  kernel->launch({}, nullptr);
  EXPECT_EQ(fake::record().live_libraries, live + 1);
  kernel.reset();
  EXPECT_EQ(fake::record().live_libraries, live);
}

TEST_F(Load, ABadUnitFailsAloneAndIsNotStored) {
  const kpack::Package package =
      open({make_module("m.cu", module_ptx({"good"}) + kernel_ptx("bad", "nonsense %r1;\n"))});
  EXPECT_THAT(error_of([&] { package.warm_up().wait(); }),
              AllOf(HasSubstr("cannot compile bad in m.cu"), HasSubstr("nonsense")));
  EXPECT_EQ(status_of([&] { package.kernel("bad"); }), KPK_ERROR_COMPILE);
  EXPECT_EQ(status_of([&] { package.try_kernel("bad"); }), KPK_ERROR_COMPILE);
  EXPECT_EQ(status_of([&] { package.kernel("good"); }), KPK_OK);
  EXPECT_EQ(status_of([&] { package.kernel("absent"); }), KPK_ERROR_NOT_FOUND);
  EXPECT_THAT(entries_in(cache.path()), SizeIs(1));
}

TEST_F(Load, ADamagedImageNeverReachesTheDriver) {
  Module module = make_module("m.cu", module_ptx({"a"}), {{90}});
  module.images[0].code.checksum = 0;
  const size_t attempts = fake::record().loading_threads.size();
  EXPECT_EQ(status_of([&] { open({module}).kernel("a"); }), KPK_ERROR_FORMAT);
  EXPECT_THAT(fake::record().loading_threads, SizeIs(attempts));
}

TEST_F(Load, ACachedCubinThatIsDamagedOrRefusedIsCompiledAgainOnce) {
  open_kernels({"a"}).kernel("a");
  const std::string path = entries_in(cache.path()).at(0);
  const CacheKey key{read_at<Hash128>(read_file(path), 8)};
  for (const std::string& entry : {std::string("short"), encode_entry(key, "a sound entry, but no cubin", {})}) {
    write_text(path, entry);
    open_kernels({"a"}).kernel("a");
  }
  fake::refuse_loads(1);
  open_kernels({"a"}).kernel("a");
  EXPECT_THAT(compiled.all(), SizeIs(4));
  fake::refuse_loads(2);
  options.compiler = "nvptx";
  EXPECT_THAT(error_of([&] { open_kernels({"a"}).kernel("a"); }),
              HasSubstr("cannot load m.cu (compute_80): CUDA_ERROR_INVALID_IMAGE"));
  EXPECT_THAT(compiled.all(), SizeIs(5));
}

TEST_F(Load, WhatWasCompiledIsUsedEvenIfTheCacheVanishesOrIsOff) {
  for (const bool disabled : {false, true}) {
    options.cache_disable = disabled;
    const kpack::Package package = open_kernels({"a"});
    package.warm_up().wait();
    EXPECT_THAT(entries_in(cache.path()), SizeIs(disabled ? 0 : 1));
    // Windows does not remove a folder in which a background thread still has something open.
    eventually([&] {
      std::error_code error;
      std::filesystem::remove_all(cache.path(), error);
      return !error;
    });
    package.kernel("a");
  }
  EXPECT_THAT(compiled.all(), SizeIs(2));
}

TEST_F(Load, ALaunchPassesOnItsShapeAndArgumentsFromAThreadWithNoContext) {
  const kpack::Kernel kernel = open(packed_modules("sample.fatbin")).kernel("scale<int, 3>");
  std::thread([&] { kernel.launch({{2, 3}, {4, 5, 6}, 7, nullptr, true}, nullptr, 0x41424344); }).join();
  const fake::Launch launch = fake::record().launches.back();
  EXPECT_EQ(launch.kernel, "_Z5scaleIiLi3EEvPT_S0_");
  EXPECT_THAT(launch.shape, ElementsAre(2, 3, 1, 4, 5, 6, 7));
  EXPECT_THAT(launch.arguments, ElementsAre(std::string(8, '\0'), "DCBA"));
  EXPECT_TRUE(launch.cooperative);
}

TEST_F(Load, ALaunchPassesOnItsClusterItsDependencyAndOtherAttributes) {
  const kpack::Kernel kernel = open(packed_modules("sample.fatbin")).kernel("scale<int, 3>");
  using Words = std::vector<unsigned>;
  std::vector<CUlaunchAttribute> more{{.id = CU_LAUNCH_ATTRIBUTE_PRIORITY}};
  more[0].value.priority = 2;
  kernel.launch({.grid = {4, 3}, .cooperative = true, .cluster = {2, 3}, .dependent = true, .attributes = more},
                nullptr, 1);
  EXPECT_THAT(fake::record().launches.back().attributes,
              UnorderedElementsAre(Words{CU_LAUNCH_ATTRIBUTE_PRIORITY, 2, 0, 0},
                                   Words{CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1, 0, 0},
                                   Words{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 1, 0, 0},
                                   Words{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 2, 3, 1}));
  EXPECT_THAT(error_of([&] { kernel.launch({.grid = 3, .cluster = 2}, nullptr, 1); }),
              HasSubstr("in clusters of 2x1x1"));
  more.resize(KPK_MAX_LAUNCH_ATTRIBUTES + 1);
  EXPECT_THAT(error_of([&] { kernel.launch({.attributes = more}, nullptr, 1); }), HasSubstr("at most 32 attributes"));
}

TEST_F(Load, AWrongLaunchIsExplained) {
  const kpack::Kernel kernel = open(packed_modules("sample.fatbin")).kernel("scale<int, 3>");
  EXPECT_THAT(error_of([&] { kernel.launch({}, nullptr); }), HasSubstr("takes 2 arguments, not 1"));
  EXPECT_THAT(error_of([&] { kernel.launch({}, nullptr, 1.0); }),
              AllOf(HasSubstr("argument 2"), HasSubstr("has 8 bytes")));
  EXPECT_THAT(error_of([&] { kernel.launch({1, 1, 60000}, nullptr, 1); }),
              HasSubstr("60000 shared bytes: CUDA_ERROR_INVALID_VALUE"));
  kernel.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60000);
  EXPECT_EQ(status_of([&] { kernel.launch({1, 1, 60000}, nullptr, 1); }), KPK_OK);
}

TEST_F(Load, APackageThatIsOverwrittenWhileItIsOpenGivesAnError) {
  Module foreign = make_module("old.cu", module_ptx({"scanned"}));
  foreign.images[0].splitter_version = 1;
  std::vector<Module> modules{make_module("sass.cu", module_ptx({"stored"}), {{90}}),
                              make_module("ptx.cu", module_ptx({"planned"})), foreign};
  const std::string bytes = package_bytes(modules);
  const std::string path = cache.path() + "/k.kpk";
  for (const std::string& replacement : {std::string(), std::string(bytes.size(), '?')}) {
    write_text(path, bytes);
    const kpack::Package package = kpack::Loader(options).open(path);
    std::ofstream(path) << replacement;
    for (const char* name : {"stored", "planned", "scanned"}) {
      EXPECT_THAT(error_of([&] { package.kernel(name); }),
                  HasSubstr(replacement.empty() ? "has been overwritten" : "damaged"));
    }
  }
}

}  // namespace
}  // namespace kpk::test
