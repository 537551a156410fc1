// The FILE and the devices that most subcommands take.
#pragma once

#include <string>
#include <vector>

#include "commands.hpp"
#include "loader/engine.hpp"
#include "package/import.hpp"

namespace kpk::tool {

/// A package or a foreign file, as it is stored. Throws with the path in the message.
struct Input {
  explicit Input(const std::string& path, const Log& log);

  Contents contents;
  uint64_t file_size = 0;
  bool is_package = false;
  bool is_bare_image = false;
};

/// The same, with a foreign file's kernels listed as a package's are. Given `devices`, a module that they can
/// all run loses the images that none of them can, which saves reading those.
Input read_indexed(const std::string& path, Engine& engine, const std::vector<Device>& devices = {});

/// The devices that the flags name; none if they name none.
std::vector<Device> assumed_devices(const DeviceFlags& flags);



}  // namespace kpk::tool
