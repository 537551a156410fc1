// Writes a copy of a binary, a wheel or a folder whose fatbins have SASS for more GPUs.
#pragma once

#include "ops/input.hpp"

namespace kpk::ops {

struct RetargetOptions {
  std::string input;
  std::string output;
  DeviceFlags device;
  std::string drop;
  bool allow_gaps = false;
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
  size_t repacked = 0;  ///< Modules whose old images were compressed anew, to make room.
  bool loses_signature = false;
  std::vector<Gap> gaps;
};

struct RetargetResult {
  std::optional<std::string> output;  ///< Empty if gaps have kept it from writing anything.
  std::vector<RetargetedFile> files;  ///< Those of the output that hold code.
  std::vector<Gap> gaps;
  std::vector<std::string> warnings;  ///< About the output. They have not been logged.
  size_t compiled = 0;                ///< Images, as are the next.
  size_t cached = 0;
};

/// Never changes the input. The output appears whole or not at all. The same input gives the same bytes in any process
/// that has called use_universal_time(), since a zip file's times are local ones.
RetargetResult retarget(const RetargetOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
