// A failure that says nothing about the code must not outlast its cause.

#include <cuda.h>

#include "api/api_fixture.hpp"

namespace kpk::test {
namespace {

using Recovery = ApiTest;

TEST_F(Recovery, AFaultOfTheDriversLinkerIsNotBlamedOnThePtx) {
  options.compiler = "driver";
  options.settings = {{"isolation", "thread"}};
  const kpack::Package package = open_kernels({"a", "b"});
  fake::refuse_links(1000, CUDA_ERROR_OPERATING_SYSTEM);
  EXPECT_THAT(error_of([&] { package.kernel("a"); }), AllOf(HasSubstr("failed for sm_90"), Not(HasSubstr("PTX"))));
  fake::refuse_links(1000, CUDA_ERROR_INVALID_PTX);
  EXPECT_THAT(error_of([&] { package.kernel("b"); }), HasSubstr("refused the PTX"));
  fake::refuse_links(0, CUDA_SUCCESS);
  EXPECT_EQ(error_of([&] { package.kernel("a"); }), "no error");
  EXPECT_THAT(error_of([&] { package.kernel("b"); }), HasSubstr("refused the PTX"));
}

}  // namespace
}  // namespace kpk::test
