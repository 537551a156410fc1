// An argument is refused where the kernel would read it as something else.
#include "api/api_fixture.hpp"
#include "driver/driver.hpp"

namespace kpk::test {
namespace {

class Arguments : public ApiTest {
 protected:
  kpack::Kernel kernel_taking(const std::string& name, const std::string& parameter) {
    const std::string text = cat(kPtxHeader, ".visible .entry ", name, "(.param ", parameter, ")\n{\nret;\n}\n");
    return open({make_module("m.cu", text)}).kernel(name);
  }

  template <class Argument>
  static std::string error_with(const kpack::Kernel& kernel, Argument argument) {
    return error_of([&] { kernel.launch({1, 1}, argument); });
  }
};

TEST_F(Arguments, AnIntegerIsNoFloatByTheNameOrByThePtx) {
  for (const char* const name : {"_Z5scalef", "plain"}) {
    const kpack::Kernel kernel = kernel_taking(name, ".f32 factor");
    EXPECT_EQ(error_with(kernel, 2.0F), "no error");
    EXPECT_THAT(error_with(kernel, 2), AllOf(HasSubstr("an integer"), HasSubstr("a floating-point number")));
  }
  EXPECT_THAT(error_with(kernel_taking("count", ".u32 n"), 2.0F), HasSubstr("a floating-point number"));
}

TEST_F(Arguments, ANumberIsNoSmallFloat) {
  const kpack::Kernel kernel = kernel_taking("_Z5scale13__nv_bfloat16", ".align 2 .b8 factor[2]");
  struct Bits {
    uint16_t bits;
  };
  EXPECT_EQ(error_with(kernel, Bits{}), "no error");
  EXPECT_THAT(error_with(kernel, int16_t{2}), HasSubstr("an integer"));
}

TEST_F(Arguments, APointerMustPointToTheRightKindOfNumber) {
  const kpack::Kernel kernel = kernel_taking("_Z4fillPKf", ".u64 values");
  EXPECT_EQ(error_with(kernel, static_cast<float*>(nullptr)), "no error");
  EXPECT_EQ(error_with(kernel, static_cast<void*>(nullptr)), "no error");
  EXPECT_EQ(error_with(kernel, CUdeviceptr{}), "no error");
  EXPECT_THAT(error_with(kernel, static_cast<double*>(nullptr)), HasSubstr("8-byte floats"));
  EXPECT_THAT(error_with(kernel, static_cast<int*>(nullptr)), HasSubstr("4-byte integers"));
}

TEST_F(Arguments, AKernelGivesItsAttributesAndOccupancy) {
  const kpack::Kernel kernel = open_kernels({"a"}).kernel("a");
  kernel.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 100000);
  EXPECT_EQ(kernel.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES), 100000);
  EXPECT_EQ(kernel.max_active_blocks(256), 8);
  EXPECT_EQ(kernel.max_active_blocks(256, 100000), 2);
}

}  // namespace
}  // namespace kpk::test
