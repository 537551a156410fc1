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
  enum class Use {
    kAlone,
    kWithOthers,  ///< Its relocatable code is left in `pieces` and `lto_pieces`.
    kIfItHasCode,
  };
  Input(const std::string& path, const Log& log, Use use = Use::kAlone);

  Contents contents;
  std::vector<Module> pieces;
  std::vector<LtoPiece> lto_pieces;
  uint64_t file_size = 0;
  bool is_package = false;
  bool is_bare_image = false;
};

/// The same, with a foreign file's kernels listed as a package's are. Given `devices`, a module that they can
/// all run loses the images that none of them can, which saves reading those.
Input read_indexed(const std::string& path, Engine& engine, const std::vector<Device>& devices = {});

/// The devices that the flags name; none if they name none.
std::vector<Device> assumed_devices(const DeviceFlags& flags);

/// Those, or else one GPU of this machine for each architecture that it has.
std::vector<Device> given_or_local_devices(const DeviceFlags& flags);

/// A foreign file does not say outside its SASS which toolkit made it. This reads that, if a driver's version is
/// known and so could matter.
void note_toolkits(Contents& contents, const std::vector<Device>& devices, unsigned jobs);

/// How many of the modules may be scanned side by side.
unsigned scans_at_once(const std::vector<Module>& modules, const Budget& budget);

}  // namespace kpk::tool
