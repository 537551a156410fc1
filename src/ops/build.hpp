// Makes a package of sources, PTX, cubins, fatbins, objects, libraries and other packages.
#pragma once

#include "loader/settings.hpp"
#include "ops/steps.hpp"

namespace kpk::ops {

struct BuildOptions {
  std::string output;
  std::string archs;
  std::vector<std::string> profiles;
  std::vector<std::string> minimum_ptx;
  std::vector<std::string> inputs;
  std::vector<std::string> nvcc_flags;
  int compression = 0;  ///< 0 for the default.
  bool fatbin = false;  ///< Write the fatbin of one source, and no package.
};

struct BuildResult {
  // Of a package.
  size_t modules = 0;
  size_t kernels = 0;
  uint64_t bytes = 0;
  std::vector<std::string> nvcc_warnings;  ///< Of each source that has any.
};

/// Writes the output whole or not at all.
BuildResult build(const BuildOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
