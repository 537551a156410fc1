// One file and the devices that most operations take.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "loader/loader.hpp"
#include "ops/devices.hpp"
#include "ops/steps.hpp"
#include "package/import.hpp"

namespace kpk::ops {

/// There was no device code to look at, which a script may want to tell from a gap.
struct NoCode : Error {
  explicit NoCode(const std::string& message) : Error(ErrorKind::kFormat, message) {}
};

/// How a module is kept, which decides who loads it and what can be done about it.
enum class Storage {
  kFatbin,
  kDataFatbin,  ///< Among a program's data, where no CUDA runtime knows of it.
  kPackage,
  kBare,  ///< PTX or a cubin by itself.
};

inline bool is_fatbin(Storage storage) { return storage == Storage::kFatbin || storage == Storage::kDataFatbin; }

/// The processor that a file is for.
enum class Host { kAny, kX86 };
Host host_of(std::string_view file);

/// A package or a foreign file, as it is stored. Throws with the path in the message.
struct Input {
  enum class Use {
    kAlone,
    kWithOthers,  ///< Its relocatable code is left in `pieces` and `lto_pieces`.
    kSurvey,      ///< It need not hold code, and what it keeps among its data counts too.
  };
  Input(const std::string& path, const Log& log, Use use = Use::kAlone);
  Input(const std::string& path, const SharedBytes& file, const Log& log, Use use);

  Contents contents;
  std::vector<Storage> storage;  ///< Of each module.
  std::vector<Module> pieces;
  std::vector<LtoPiece> lto_pieces;
  std::vector<std::string> warnings;  ///< They have been logged.
  uint64_t file_size = 0;
  Host host = Host::kAny;
  bool is_package = false;
  bool is_bare_image = false;

 private:
  void add_embedded(const SharedBytes& file, std::string_view name);
};

/// For a file that nobody has named: whether it is of a kind that Input reads.
bool may_hold_code(std::string_view path, std::string_view start);
/// Whether it is of a kind that keeps its code in fatbins.
bool is_rewritable(std::string_view file);

/// Lists the kernels of modules from foreign files, as a package has them. Given `devices`, such a module that they can
/// all run loses the images that none of them can, which saves reading those.
void index_modules(std::vector<Module>& modules, Loader& loader, const Steps& steps,
                   const std::vector<Device>& devices = {});

/// A foreign file does not say outside its SASS which toolkit made it. This reads that for one file's modules, if a
/// driver is old enough for it to matter.
void note_toolkits(std::span<Module> modules, const std::vector<Device>& devices);

/// How many of the modules may be scanned side by side.
unsigned scans_at_once(const std::vector<Module>& modules, const Budget& budget);

}  // namespace kpk::ops
