// Which file each loaded object has come from. The name that it was opened by does not tell: that may be relative to
// another folder, or lead to another file by now.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace kpk {

struct MappedFile {
  std::string id;  ///< Its device and inode.
  /// Where it can be opened now. If it has been deleted or replaced, that takes a privilege.
  std::string path;
};

/// By the LoadedObject::base of each object. It lacks those of which /proc says nothing.
std::map<uintptr_t, MappedFile> files_of_loaded_objects();

/// Changes whenever the file is written. Empty if it cannot be reached.
std::optional<std::string> file_version(const std::string& path);

}  // namespace kpk
