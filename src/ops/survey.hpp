// All the device code in the paths that a command is given: in files, folders, archives and a program's libraries.
#pragma once

#include "ops/input.hpp"

namespace kpk::ops {

/// What an operation is to look at.
struct Paths {
  std::vector<std::string> names;
  std::vector<std::string> excludes;  ///< Globs.
  bool no_libraries = false;

  /// A pattern may match any end of the name that starts after a "/" or "!".
  bool leaves_out(const std::string& name) const;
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
    SharedBytes bytes;
    Host host = Host::kAny;
    std::string package;               ///< The installed one that lists it, or empty.
    bool is_followed = false;          ///< It was not named, but a program or a recording needs it.
    bool is_in_linked_folder = false;  ///< A link leads to its folder, out of the one that was named.
    size_t first_module = 0;
    size_t module_count = 0;
  };
  struct Place {
    size_t file = 0;
    Storage storage = Storage::kFatbin;
  };

  Contents contents;
  std::vector<Place> places;           ///< Of each module.
  std::optional<std::string> folder;   ///< If one folder is all that was named.
  std::optional<std::string> program;  ///< The first that was named.
  std::vector<File> files;             ///< Those that hold code.
  Omissions omissions;

  const File& file_of(size_t module) const { return files[places[module].file]; }
  std::span<const Module> modules_of(const File& file) const {
    return std::span(contents.modules).subspan(file.first_module, file.module_count);
  }
  /// The module's name, after its file's if there are several.
  std::string label_of(size_t module) const;
  /// For each module, as find_modules_for_other_gpus() says.
  std::vector<bool> modules_for_other_gpus(Arch gpu) const;
  void note_toolkits(const std::vector<Device>& devices);
  /// Gives the loader the profiles and the code that are embedded in the program and its libraries.
  void share_embedded_seeds(Loader& loader) const;
};

enum class Follow { kPrograms, kLibrariesToo };

/// Throws if a path that is named cannot be read. If it finds no code, it throws NothingRead or NoCode.
Survey survey_paths(const Paths& paths, const Log& log, Follow follow = Follow::kPrograms);

/// The same, and then those of the `others` that exist and have a name that no file so far has. It may find no code.
Survey survey_with_others(const Paths& paths, const std::vector<std::string>& others, const Log& log);

/// Its links lead to its own files, whatever they mean on this machine.
bool is_container_root(const std::string& folder);

/// Of one file that is at hand. It may hold no code.
Survey survey_bytes(const std::string& name, const SharedBytes& bytes, const Log& log, const Paths& paths = {});

/// "model.kpk", or "3 paths".
std::string describe_paths(const Paths& paths);

}  // namespace kpk::ops
