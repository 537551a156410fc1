#pragma once

#include "driver/device.hpp"
#include "helpers/helpers.hpp"

namespace kpk::test {

class NeedsDevice : public testing::Test {
 protected:
  void SetUp() override {
    const std::string error = error_of([] { find_device(0); });
    if (error != "no error") GTEST_SKIP() << "this test needs a GPU: " << error;
  }
};

}  // namespace kpk::test
