// Gives the fatbins of binaries, wheels or folders SASS for more GPUs, in a copy or in place.
#pragma once

#include "ops/survey.hpp"

namespace kpk::ops {

struct RetargetOptions {
  Paths paths;  ///< Several only in place.
  std::string output;
  DeviceFlags device;
  std::string drop;
  bool allow_gaps = false;
  bool in_place = false;
  std::vector<std::string> profiles;  ///< If given, only the modules with their kernels get SASS.
};

/// A module that a GPU will still have no SASS for.
struct Gap {
  std::string file;
  std::string module;
  Arch device;
  std::string reason;
};

struct RetargetedFile {
  std::string name;
  size_t modules = 0;
  size_t added = 0;  ///< Images, as are the next.
  size_t dropped = 0;
  size_t repacked = 0;  ///< Modules whose old images were compressed anew.
  std::vector<std::string> warnings;
  std::vector<Gap> gaps;
};

struct RetargetResult {
  std::optional<std::string> output;  ///< Empty if gaps have kept it from writing anything.
  std::vector<RetargetedFile> files;  ///< Those of the output that hold code.
  std::vector<Gap> gaps;
  std::vector<std::string> warnings;  ///< About the output. They have not been logged.
  size_t compiled = 0;                ///< Images, as are the next.
  size_t cached = 0;
  uint32_t driver = 0;  ///< The oldest CUDA version whose driver loads the new images, or 0 if there are none.
};

/// A copy appears whole or not at all, and so does each file that is changed in place. The same input, compiler and
/// driver give the same bytes.
RetargetResult retarget(const RetargetOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
