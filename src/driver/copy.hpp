#pragma once

#include <span>

#include "driver/driver.hpp"

namespace kpk {

struct DeviceCopy {
  CUdeviceptr to = 0;
  CUdeviceptr from = 0;
  size_t bytes = 0;
};

/// Makes the copies in the current context and waits for them. They run on a stream of their own, so they neither wait
/// for the program's work nor join a capture.
void copy_on_device(std::span<const DeviceCopy> copies);

}  // namespace kpk
