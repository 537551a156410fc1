#pragma once

#include "adapter/nvrtc_functions.hpp"

namespace kpk::adapter {

/// Answers as NVRTC would. It throws nothing.
int serve_nvrtc(const NvrtcRequest& request);

}  // namespace kpk::adapter
