// Which uses of a literal's or a constant's address keep kernels together.
#include "compiler/nvptx_compiler.hpp"
#include "helpers/helpers.hpp"
#include "ptx/clean.hpp"
#include "ptx/split.hpp"

namespace kpk::test {
namespace {

constexpr const char* kDeclarations = R"(
.extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);
.func sink(.param .b64 x) { ret; }
.global .b8 $str$4[2] = {65};
.const .u32 table[2] = {1, 2};
.const .u32 other;
)";

std::string call(const std::string& callee, const std::string& arguments) {
  return cat("{ .param .b64 p0; st.param.b64 [p0], a; .param .b64 p1; st.param.b64 [p1], b; .param .b32 n; call.uni ",
             callee, ", (", arguments, "); }");
}

/// The plan of a kernel with `body` beside one with `neighbour`.
ptx::Plan plan_for_kernels(const std::string& body, const std::string& neighbour) {
  const std::string text = ptx::clean(cat(kPtxHeader, kDeclarations, kernel_ptx("k", neighbour),
                                          kernel_ptx("j", ".reg .b64 a, b, c; .reg .pred q;" + body)));
  const ptx::Plan plan = ptx::split_module(text);
  for (const ptx::Unit& unit : plan.units) compile_ptx(ptx::compiler_input(text, plan, unit), {{90}});
  return plan;
}

ptx::Plan plan_for_literal(const std::string& use) {
  return plan_for_kernels("cvta.global.u64 a, $str$4; mov.u64 b, 0;" + use, "ld.global.u8 %r1, [$str$4];");
}

size_t units_for_constant(const std::string& use) {
  return plan_for_kernels("mov.u64 a, table;" + use, "ld.const.u32 %r1, [other];").unit_count();
}

const std::string kFrame = ".local .align 8 .b8 frame[8]; mov.u64 c, frame; st.local.u64 [c], a; cvta.local.u64 b, c;";
const std::string kPrintf = call("(n), vprintf", "p0, p1");

TEST(Addresses, ALiteralThatIsOnlyReadOrPrintedIsRepeated) {
  for (const std::string& use : Names{"ld.u8 %r1, [a+1];", "add.u64 c, %rd1, a; selp.b64 c, c, b, q; ld.u8 %r1, [c];",
                                      kPrintf, kFrame + kPrintf, kPrintf + "{ .param .b64 p0; call sink, (p0); }"}) {
    EXPECT_EQ(plan_for_literal(use).unit_count(), 2U) << use;
  }
}

TEST(Addresses, ALiteralThatIsWrittenOrWhoseAddressEscapesExistsOnce) {
  for (const std::string& use : Names{
           "st.u8 [a], 1;",
           "st.global.u8 [$str$4+1], 1;",
           "red.add.u32 [a], 1;",
           ".global .u64 kept = generic($str$4);",
           "st.u64 [%rd1], a;",
           "st.v2.u64 [%rd1], {b, a};",
           "setp.eq.u64 q, a, %rd1;",
           "sub.u64 c, %rd1, a; ld.u8 %r1, [c];",
           "mov.b64 {%r1, _}, a;",
           "mov.u64%rd2,a;st.u64[%rd1],%rd2;",
           "L: st.u64 [%rd1], c; mov.u64 c, b; mov.u64 b, a; bra L;",
           call("sink", "p0"),
           kFrame + "ld.local.u64 %rd2, [frame];",
           kFrame + "ld.u64 %rd2, [b];",
           kFrame + "st.u64 [%rd1], b;",
           kFrame + call("sink", "p1"),
           kFrame + "@q mov.u64 b, %rd1; st.u64 [b], a;",
       }) {
    const ptx::Plan plan = plan_for_literal(use);
    ASSERT_EQ(plan.unit_count(), 1U) << use;
    EXPECT_EQ(plan.units[0].reason, "its kernels share $str$4; j may write $str$4 or pass its address on");
  }
}

TEST(Addresses, AModulesOwnVprintfIsNotTrusted) {
  const std::string user = ".reg .b64 a, b; mov.u64 a, $str;" + kPrintf;
  const std::string text = cat(kPtxHeader, ".func (.param .b32 n) vprintf(.param .b64 f, .param .b64 v) { ret; }\n",
                               ".global .b8 $str[2] = {65};\n", kernel_ptx("k", user), kernel_ptx("j", user));
  EXPECT_EQ(ptx::split_module(ptx::clean(text)).unit_count(), 1U);
}

TEST(Addresses, TheHostFindsALiteralUnderItsOwnName) {
  const ptx::Plan plan = plan_for_literal("st.u8 [a], 1;");
  ASSERT_NE(plan.find_literal("$str$4"), nullptr);
  EXPECT_EQ(plan.compiled_name("$str$4"), "$str$0");
  EXPECT_EQ(ptx::decode_plan(ptx::encode_plan(plan)), plan);
}

TEST(Addresses, AReaderOfItsOwnConstantStaysApart) {
  for (const char* use : {"ld.const.u32 %r1, [table+4];", "add.u64 c, a, %rd1; ld.const.u32 %r1, [c];",
                          "st.u64 [%rd1], a;", "cvta.const.u64 c, a; st.u64 [%rd1], c;", "ld.u32 %r1, [%rd1];"}) {
    EXPECT_EQ(units_for_constant(use), 2U) << use;
  }
}

TEST(Addresses, AReaderThatMayReachAnyConstantJoinsThemAll) {
  for (const char* use : {"ld.const.u32 %r1, [%rd1];", "@q ld.u64 a, [%rd1]; ld.const.u32 %r1, [a];",
                          "selp.b64 c, a, %rd1, q; ld.const.u32 %r1, [c];", "cvta.const.u64 c, %rd1;",
                          "cvta.to.const.u64 c, %rd1;", "isspacep.const q, %rd1;", "ld.const.u32 %r1, [table+8];",
                          "ld.const.u32 %r1, [table+-4];", "ld.const.v2.u32 {%r1, %r0}, [table+4];"}) {
    EXPECT_EQ(units_for_constant(use), 1U) << use;
  }
}

}  // namespace
}  // namespace kpk::test
