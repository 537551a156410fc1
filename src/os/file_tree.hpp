// Walking, copying, moving and removing folders with what is in them. Unless a function says otherwise, it throws with
// the path and the system's reason.
#pragma once

#include <string>
#include <vector>

#include "os/files.hpp"

namespace kpk {

enum class FileKind { kRegular, kDirectory, kLink, kOther };

struct FolderEntry {
  std::string name;
  FileKind kind;
};

std::vector<FolderEntry> read_folder(const std::string& path);

/// False if either does not exist.
bool is_same_file(const std::string& one, const std::string& other);
/// Text that is the same for all the names of one file, hard links too.
std::string file_identity(const std::string& path);

/// Copies the contents of a regular file with its holes, a link, a pipe or a device.
void copy_entry(const std::string& from, const std::string& to);
void make_hard_link(const std::string& existing, const std::string& added);
/// `link` leads to `target` by a relative path.
void make_relative_link(const std::string& target, const std::string& link);

enum class Times { kKeep, kLeave };

/// Gives `to` the owner, mode and extended attributes of `from`, and follows no link. It does not throw, and returns
/// what it could not give, as in "its owner". On Windows it does nothing, since there a copy has the permissions of the
/// folder that it is in.
std::vector<std::string> copy_attributes(const std::string& from, const std::string& to, Times times);

/// As map_file(), but move_file() may replace the file while its bytes are in use. On Windows, which replaces no file
/// that is mapped, that takes a temporary copy.
SharedBytes map_replaceable_file(const std::string& path);

/// Moves a file or folder within one file system, in place of any file or empty folder that is there. The owner of a
/// folder gains the right to write to it, which moving needs.
void move_file(const std::string& from, const std::string& to);

/// Follows no link, and removes what is read-only too. It does not throw, and says whether all is gone.
bool remove_tree(const std::string& path);

/// For the tool's main thread: while this lives, Ctrl-C, SIGTERM or a hang-up removes a folder before it ends the
/// process. Only one may exist at a time. On Windows it does nothing.
class RemovedOnInterrupt {
 public:
  explicit RemovedOnInterrupt(std::string folder);
  ~RemovedOnInterrupt();
  RemovedOnInterrupt(const RemovedOnInterrupt&) = delete;
  RemovedOnInterrupt& operator=(const RemovedOnInterrupt&) = delete;

 private:
  std::string folder_;
};

}  // namespace kpk
