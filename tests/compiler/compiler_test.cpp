// One test for each way in which nvPTXCompiler is known to go wrong. Where the fault can be provoked at
// will, the test first shows it in the bare compiler. The others are in ptx/ and api/lifecycle_test.py.
#include <nvPTXCompiler.h>
#include <sys/resource.h>

#include <cfenv>
#include <clocale>

#include "binary/elf.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "compiler/ptxas_common.hpp"
#include "compiler/ptxas_options.hpp"
#include "helpers/helpers.hpp"
#include "os/resources.hpp"
#include "os/thread.hpp"

namespace kpk::test {
namespace {

/// Empty if it reports a failure.
std::string compile_unguarded(const std::string& text) {
  nvPTXCompilerHandle compiler = nullptr;
  nvPTXCompilerCreate(&compiler, text.size(), text.data());
  const char* const option = "--gpu-name=sm_90";
  size_t size = 0;
  if (nvPTXCompilerCompile(compiler, 1, &option) == NVPTXCOMPILE_SUCCESS)
    nvPTXCompilerGetCompiledProgramSize(compiler, &size);
  std::string cubin(size, '\0');
  if (size > 0) nvPTXCompilerGetCompiledProgram(compiler, cubin.data());
  nvPTXCompilerDestroy(&compiler);
  return cubin;
}

std::string code_in(const std::string& cubin) {
  const ElfFile elf(cubin);
  return cat(elf.find_section(".text.a")->data, elf.find_section(".text.b")->data);
}

std::string two_kernels(const std::string& body) { return kPtxHeader + kernel_ptx("a", body) + kernel_ptx("b", body); }

/// `upset` changes the thread so that the bare compiler makes other code from `text`, and `restore` undoes it.
void expect_guarded(const std::string& text, const std::function<void()>& upset, const std::function<void()>& restore) {
  const std::string right = code_in(compile_unguarded(text));
  upset();
  const std::string unguarded = code_in(compile_unguarded(text));
  const std::string guarded = code_in(compile_ptx(text, {{90}}));
  const std::string threaded = code_in(nvptx_compiler().compile({text, {{90}}, 2}));
  const std::string afterwards = code_in(compile_unguarded(text));
  restore();
  EXPECT_TRUE(unguarded != right) << "the fault is gone from the compiler, or was not provoked";
  EXPECT_TRUE(guarded == right);
  EXPECT_TRUE(threaded == right);
  EXPECT_TRUE(afterwards == unguarded) << "the host's setting was not put back";
}

TEST(Compiler, ADecimalCommaLocaleChangesNoCode) {
  const ScopedVariable locales("LOCPATH", built("locales"));
  expect_guarded(
      two_kernels(".reg .f32 %f;\nld.f32 %f, [%rd1];\nmul.f32 %f, %f, 2.7;\nmov.b32 %r1, %f;\n"),
      [] { ASSERT_NE(std::setlocale(LC_ALL, "de_DE"), nullptr); }, [] { std::setlocale(LC_ALL, "C"); });
}

TEST(Compiler, ARoundingModeChangesNoCode) {
  expect_guarded(
      two_kernels(".reg .f32 %f;\nmov.f32 %f, 0f3F800000;\ndiv.rn.f32 %f, %f, 0f40400000;\nmov.b32 %r1, %f;\n"),
      [] { std::fesetround(FE_DOWNWARD); }, [] { std::fesetround(FE_TONEAREST); });
}

TEST(Compiler, AKernelThatGoesMissingIsAnError) {
  const std::string text = kPtxHeader + kernel_ptx("a") + '\0' + kernel_ptx("b");
  ASSERT_THAT(compile_unguarded(text), Not(IsEmpty()));
  EXPECT_THAT(error_of([&] { compile_ptx(text, {{90}, {}, {"a", "b"}}); }), HasSubstr("left out the kernel b"));
}

TEST(Compiler, EmptyInputIsAnError) {
  EXPECT_THAT(error_of([] { compile_ptx("", {{90}}); }), HasSubstr("0 bytes"));
}

TEST(Compiler, ItDoesNotStartWithoutEnoughAddressSpace) {
#ifdef KPK_TEST_SANITIZED
  GTEST_SKIP() << "a sanitizer cannot run under an address-space limit";
#endif
  const std::string text = module_ptx({"a"});
  rlimit saved{};
  getrlimit(RLIMIT_AS, &saved);
  rlimit tight{uint64_t{1} << 45, saved.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &tight), 0);
  tight.rlim_cur -= address_space_left() - 4 * kMiB;
  ASSERT_EQ(setrlimit(RLIMIT_AS, &tight), 0);
  const std::string error = error_of([&] { compile_ptx(text, {{90}}); });
  setrlimit(RLIMIT_AS, &saved);
  EXPECT_THAT(error, HasSubstr("ulimit -v"));
}

TEST(Compiler, ItStopsWhenCancelled) {
  const std::atomic<bool> cancelled = true;
  EXPECT_THAT(error_of([&] { nvptx_compiler().compile({module_ptx({"a"}), {{90}}, 1, &cancelled}); }),
              HasSubstr("cancelled"));
}

TEST(Compiler, ManyThreadsGetTheSameBytesAsOne) {
  const std::string text = two_kernels(busy_work(20));
  Names cubins(32);
  parallel_for(cubins.size(), 16, [&](size_t i) { cubins[i] = compile_ptx(text, {{90}}); });
  EXPECT_THAT(cubins, Each(compile_ptx(text, {{90}})));
}

TEST(Compiler, TheVersionInKeysIsTheOneThatItWritesIntoCubins) {
  // CUDA 12 writes it only from sm_100 on.
  EXPECT_THAT(compile_ptx(module_ptx({"a"}), {{100}}), HasSubstr(cat(" V", nvptx_version(), '\0')));
}

TEST(Compiler, AFailureQuotesTheLineOrNamesTheRemedy) {
  const auto failure = [](const std::string& text, uint32_t target) {
    return error_of([&] { compile_ptx(text, {{target}}); });
  };
  EXPECT_THAT(failure(two_kernels("add.u32 %r1, %nonsense, 1;\n"), 90), HasSubstr("in: add.u32 %r1, %nonsense, 1;"));
  EXPECT_THAT(failure(replace_all(module_ptx({"a"}), "8.0", "99.0"), 90),
              HasSubstr("pip install --no-deps --upgrade nvidia-cuda-nvcc"));
  EXPECT_THAT(failure(module_ptx({"a"}), 990), HasSubstr("toolkit that knows sm_990"));
  EXPECT_THAT(failure(kPtxHeader + (".extern .func f();\n" + kernel_ptx("a", "call f, ();\n")), 90),
              HasSubstr("device link"));
}

TEST(PtxasOptions, WhatNvccRecordsBecomesTokensThatTheCompilerTakes) {
  const Names options =
      translate_ptxas_options(" -O2 -dlcm=cg  --fmad false -v -maxrregcount=40 --generate-line-info -O 3");
  EXPECT_THAT(options, ElementsAre("--def-load-cache=cg", "--fmad=false", "--generate-line-info", "--maxrregcount=40",
                                   "--opt-level=3"));
  EXPECT_THAT(compile_ptx(module_ptx({"a"}), {{90}, options}), Not(IsEmpty()));
  EXPECT_THAT(
      compile_ptx(module_ptx({"a"}), {{90}, translate_ptxas_options("-g --dont-merge-basicblocks --return-at-end")}),
      Not(IsEmpty()));
}

TEST(PtxasOptions, AnythingOffTheListIsRefused) {
  for (const char* option : {"--help", "--options-file=/etc/passwd", "-o x", "--gpu-name sm_80", "--entry=a",
                             "--compile-only", "--fmad", "--fmad=../x", "-g=1", "loose"}) {
    EXPECT_THAT(error_of([&] { translate_ptxas_options(option); }), HasSubstr("does not support")) << option;
  }
}

TEST(CompilerLog, GivingUpWithNoCauseIsALackOfMemoryAndNoFaultOfThePtx) {
  const auto is_lack = [](const std::string& log) { return shows_lack_of_memory(describe_compiler_log(log, "")); };
  const std::string summary = "ptxas fatal   : Ptx assembly aborted due to errors\n";
  EXPECT_TRUE(is_lack(summary));
  EXPECT_TRUE(is_lack("ptxas fatal   : Memory allocation failure\n"));
  EXPECT_FALSE(is_lack("ptxas k.ptx, line 4; error   : Unknown symbol 'x'\n" + summary));
  EXPECT_TRUE(shows_lack_of_memory(summary));
}

TEST(CompilerLog, ALackOfMemoryIsFoundBehindMoreWarningsThanAreShown) {
  std::string log;
  for (int i = 0; i < 20; ++i) log += "ptxas warning : Unused parameter\n";
  EXPECT_FALSE(shows_lack_of_memory(log));
  EXPECT_TRUE(shows_lack_of_memory(log + "ptxas fatal   : Memory allocation failure\n"));
}

}  // namespace
}  // namespace kpk::test
