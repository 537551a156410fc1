#include "ptx/variables.hpp"

#include "helpers/helpers.hpp"
#include "ptx/clean.hpp"

namespace kpk::test {
namespace {

std::string alone_with(std::string_view declaration) {
  const std::string text =
      cat(kPtxHeader, ".global .f32 plain[2] = {0f3F800000, -1.5};\n", declaration, kernel_ptx("k"));
  return ptx::variables_alone(ptx::clean(text), {"plain", "other"});
}

TEST(VariablesAlone, TheyKeepTheirInitialValuesAndLoseTheKernels) {
  EXPECT_THAT(
      alone_with(".visible .global .align 8 .u64 other;\n"),
      AllOf(HasSubstr("{0f3F800000, -1.5}"), HasSubstr(".align 8 .u64 other"), testing::Not(HasSubstr(".entry"))));
}

TEST(VariablesAlone, OneThatIsNotPlainDataKeepsThemAllWithTheKernels) {
  for (const char* const declaration :
       {".const .u32 other;\n", ".global .attribute(.managed) .u32 other;\n", ".global .u64 other = generic(plain);\n",
        ".global .u64 other[1] = {plain};\n", ".global .texref other;\n", ".global .u32 other, more;\n", ""}) {
    EXPECT_THAT(alone_with(declaration), testing::Not(HasSubstr(".global"))) << declaration;
  }
}

}  // namespace
}  // namespace kpk::test
