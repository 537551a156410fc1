// Checks that every image is intact, and that the PTX assembles for the GPUs that are named.
#pragma once

#include "ops/survey.hpp"

namespace kpk::ops {

struct VerifyOptions {
  Paths paths;
  DeviceFlags device;
};

struct VerifyResult {
  size_t images = 0;
  std::optional<uint64_t> units;  ///< Those that were assembled. Empty if no GPU was named, or an image is damaged.
  std::vector<Error> errors;
  Omissions omissions;
};

/// It uses no cache.
VerifyResult verify(const VerifyOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
