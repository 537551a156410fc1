// Writes the C++ header that gives each kernel of a package a typed launcher, and each variable an accessor.
#pragma once

#include "loader/settings.hpp"
#include "ops/steps.hpp"

namespace kpk::ops {

struct HeaderOptions {
  std::string file;
  std::string output;
  std::string windows_object;  ///< If not empty, where to write an object that holds the package.
  std::string name;            ///< Of the namespace.
  std::vector<std::string> includes;
  std::vector<std::string> sources;  ///< To read the parameters' names from, as are the next.
  std::vector<std::string> folders;
  std::vector<std::string> kernels;  ///< Globs. Empty for all.
};

/// Leaves the output alone if it would not change, and refuses to replace a file that it has not made.
void write_header(const HeaderOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
