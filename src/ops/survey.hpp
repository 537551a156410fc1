// All the device code in the paths that a command is given: in files, folders, archives and a program's libraries.
#pragma once

#include "ops/input.hpp"

namespace kpk::ops {

/// What an operation is to look at.
struct Paths {
  std::vector<std::string> names;
  std::vector<std::string> excludes;  ///< Globs.
  bool no_libraries = false;
};

/// What a survey could not look into.
struct Omissions {
  /// Files that were found and could not be read. No command may succeed without them.
  std::vector<Error> unread;
  /// Libraries that a program needs and that were not found.
  std::vector<Error> missing;
};

/// No code was found, and there are files that could not be read. Its message is that of the first.
struct NothingRead : Error {
  explicit NothingRead(const std::vector<Error>& unread) : Error(unread[0]), others(unread.begin() + 1, unread.end()) {}

  std::vector<Error> others;
};

struct Survey {
  struct File {
    std::string name;  ///< Its path, or for a member of an archive "ARCHIVE!MEMBER".
    std::string path;  ///< Of the file itself, or of the outermost archive.
    uint64_t size = 0;
    Host host = Host::kAny;
    bool is_followed = false;  ///< It was not named, but a program needs it.
    /// It has many modules, and some share no GPU with others, as in cuBLAS. So it cannot mean to load them all.
    bool picks_by_gpu = false;
  };
  struct Place {
    size_t file = 0;
    Storage storage = Storage::kFatbin;
  };

  Contents contents;
  std::vector<Place> places;          ///< Of each module.
  std::optional<std::string> folder;  ///< If one folder is all that was named.
  std::vector<File> files;            ///< Those that hold code.
  Omissions omissions;

  const File& file_of(size_t module) const { return files[places[module].file]; }
  /// The module's name, after its file's if there are several.
  std::string label_of(size_t module) const;
  /// Whether the module has no route, in a file that picks by GPU and has modules for this one.
  bool is_for_other_gpus(size_t module, const Device& device, const Rules& rules) const;
  /// Without the modules that are for other GPUs.
  Contents contents_for(const Device& device, const Rules& rules) const;
};

enum class Follow { kPrograms, kLibrariesToo };

/// Throws if a path that is named cannot be read. If it finds no code, it throws NothingRead or NoCode.
Survey survey_paths(const Paths& paths, const Log& log, Follow follow = Follow::kPrograms);

/// Of one file that is at hand. It may hold no code.
Survey survey_bytes(const std::string& name, const SharedBytes& bytes, const Log& log);

/// "model.kpk", or "3 paths".
std::string describe_paths(const Paths& paths);

}  // namespace kpk::ops
