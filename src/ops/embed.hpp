// Puts a profile, and its kernels' code for some GPUs, into a program or library that links the adapter.
#pragma once

#include "ops/survey.hpp"

namespace kpk::ops {

struct EmbedOptions {
  Paths paths;  ///< The file to change, and then any libraries that it opens while it runs.
  DeviceFlags device;
  std::vector<std::string> profiles;
};

struct EmbedResult {
  size_t names = 0;
  uint64_t units = 0;
  uint64_t bytes = 0;
};

/// Throws, with the command that records it again, if a profile does not fit. The file is then as it was.
EmbedResult embed(const EmbedOptions& options, const Settings& settings, const Steps& steps);

}  // namespace kpk::ops
