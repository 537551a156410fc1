// Through the API too, no load comes later than the program can tell.
#include "api/api_fixture.hpp"

namespace kpk::test {
namespace {

constexpr const char* kPoll =
    ".reg .pred %p1;\nagain:\natom.exch.b32 %r2, [%rd1+8], 0;\nsetp.eq.u32 %p1, %r2, 0;\n@%p1 bra again;\n";

class Loading : public ApiTest {
 protected:
  ~Loading() override { fake::fake_release(); }

  kpack::Package open_text(const std::string& text) { return open({make_module("m.cu", kPtxHeader + text)}); }
  static void launch(const kpack::Package& package, const char* name) {
    package.kernel(name).launch({1, 1}, static_cast<int*>(nullptr));
  }
};

TEST_F(Loading, UnderEagerLoadingAKernelMayWaitForOneOfAnotherPackage) {
  const ScopedVariable eager("CUDA_MODULE_LOADING", "EAGER");
  const kpack::Package first = open_kernels({"waiter", "a"});
  const kpack::Package second = open_kernels({"releaser", "b"});
  launch(first, "waiter");
  EXPECT_THAT(compiled.all(), UnorderedElementsAre("waiter", "a", "releaser", "b"));
  EXPECT_EQ(status_of([&] { launch(second, "releaser"); }), KPK_OK);
}

TEST_F(Loading, TheUserMayWaiveEagerLoading) {
  const ScopedVariable eager("CUDA_MODULE_LOADING", "EAGER");
  const ScopedVariable waived("KPACK_DEFER", "always");
  launch(open_kernels({"a", "b"}), "a");
  EXPECT_THAT(compiled.all(), ElementsAre("a"));
}

TEST_F(Loading, VariablesAreThereBeforeAKernelThatMayWait) {
  const kpack::Package package =
      open_text(".global .u32 setting;\n" + kernel_ptx("waiter", kPoll) + kernel_ptx("unused") +
                kernel_ptx("reader", "ld.global.u32 %r1, [setting];\n"));
  launch(package, "waiter");
  EXPECT_EQ(status_of([&] { package.variable("setting"); }), KPK_OK);
  EXPECT_THAT(compiled.all(), Not(Contains("unused")));
}

TEST_F(Loading, LargeVariablesComeWithTheFirstKernel) {
  const kpack::Package package =
      open_text(".global .align 4 .b8 table[8000000];\n" + kernel_ptx("a") + kernel_ptx("unused") +
                kernel_ptx("reader", "ld.global.u32 %r1, [table];\n"));
  launch(package, "a");
  EXPECT_THAT(compiled.all(), UnorderedElementsAre("a", "reader"));
}

}  // namespace
}  // namespace kpk::test
