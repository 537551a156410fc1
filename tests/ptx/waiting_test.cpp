#include "ptx/waiting.hpp"

#include "helpers/helpers.hpp"
#include "package/pack.hpp"
#include "ptx/clean.hpp"
#include "ptx/link_split.hpp"
#include "ptx/split.hpp"

namespace kpk::test {
namespace {

using ptx::Waiting;

/// What nvcc makes of tests/kernels/waiting.cu, where each kernel's name starts with the answer.
TEST(Waiting, EachCompiledKernelIsWhatItsNameSays) {
  const ptx::Plan plan = plan_of(packed_modules("waiting.fatbin").at(0).images.back());
  size_t count = 0;
  for (const ptx::Unit& unit : plan.units) {
    for (const std::string& kernel : unit.kernels) {
      const Waiting expected = kernel.starts_with("never_")      ? Waiting::kNever
                               : kernel.starts_with("possibly_") ? Waiting::kPossibly
                                                                 : Waiting::kForOthers;
      EXPECT_EQ(plan.waiting_of(kernel), expected) << kernel;
      ++count;
    }
  }
  EXPECT_EQ(count, 17U);
}

std::string loop_on(std::string_view read) {
  return cat(".reg .pred %p1;\nagain:\n", read, "\nsetp.eq.u32 %p1, %r2, 0;\n@%p1 bra again;\n");
}

Waiting waiting_with(const std::string& body) {
  return ptx::split_module(ptx::clean(cat(kPtxHeader, kernel_ptx("k", body)))).waiting_of("k");
}

TEST(Waiting, EveryWayToPollGlobalMemoryCounts) {
  for (const char* const read :
       {"ld.volatile.u32 %r2, [%rd1+8];", "ld.relaxed.sys.global.u32 %r2, [%rd1+8];", "ld.global.cv.u32 %r2, [%rd1+8];",
        "ld.global.cg.u32 %r2, [%rd1+8];", "ld.mmio.relaxed.sys.u32 %r2, [%rd1+8];", "atom.or.b32 %r2, [%rd1+8], 0;",
        "atom.cas.b32 %r2, [%rd1+8], 1, 1;", "membar.sys;\nld.global.u32 %r2, [%rd1+8];"})
    EXPECT_EQ(waiting_with(loop_on(read)), Waiting::kForOthers) << read;
}

TEST(Waiting, MemoryThatNobodyElseChangesDoesNot) {
  for (const char* const read : {"ld.global.u32 %r2, [%rd1];", "ld.volatile.shared.u32 %r2, [%r1];",
                                 "ld.volatile.local.u32 %r2, [%rd1];", "membar.gl;\nld.global.nc.u32 %r2, [%rd1];"})
    EXPECT_EQ(waiting_with(loop_on(read)), Waiting::kNever) << read;
}

TEST(Waiting, AValueIsFollowedThroughMemory) {
  const char* const read = "ld.volatile.u32 %r3, [%rd1+8];\nst.shared.u32 [%r1], %r3;\nld.shared.u32 %r2, [%r1];";
  EXPECT_EQ(waiting_with(loop_on(read)), Waiting::kForOthers);
}

TEST(Waiting, AWaitInAnotherPieceOfALinkCounts) {
  const std::string caller =
      ptx::clean(cat(kPtxHeader, ".extern .func far();\n", kernel_ptx("k", "call far;\n"), kernel_ptx("other")));
  const std::string callee = ptx::clean(cat(kPtxHeader, ".visible .func far()\n{\n.reg .b32 %r2;\n.reg .b64 %rd1;\n",
                                            loop_on("ld.volatile.u32 %r2, [%rd1];"), "ret;\n}\n"));
  const ptx::Plan plan = ptx::split_link(std::vector<ptx::Piece>{{caller}, {callee}});
  EXPECT_EQ(plan.waiting_of("k"), Waiting::kPossibly);
  EXPECT_EQ(plan.waiting_of("other"), Waiting::kNever);
}

}  // namespace
}  // namespace kpk::test
