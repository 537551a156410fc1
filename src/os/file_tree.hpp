// Walking, copying, moving and removing folders with what is in them. Unless a function says otherwise, it throws with
// the path and the system's reason.
#pragma once

#include <string>
#include <vector>

namespace kpk {

enum class FileKind { kRegular, kDirectory, kLink, kOther };

struct FolderEntry {
  std::string name;
  FileKind kind;
};

std::vector<FolderEntry> read_folder(const std::string& path);

/// False if either does not exist.
bool is_same_file(const std::string& one, const std::string& other);

/// With its time too, by which Python knows that a .pyc file is current.
void copy_file(const std::string& from, const std::string& to);
void copy_link(const std::string& from, const std::string& to);

/// The copy belongs to whoever makes it, so it does not keep a setuid or setgid bit. On Windows this does nothing,
/// since there a copy has the permissions of the folder that it is in.
void copy_permissions(const std::string& from, const std::string& to);

/// Moves a file or folder within one file system, in place of any file or empty folder that is there. The owner of a
/// folder gains the right to write to it, which moving needs.
void move_file(const std::string& from, const std::string& to);

/// Follows no link, and removes what is read-only too. It does not throw, and says whether all is gone.
bool remove_tree(const std::string& path);

}  // namespace kpk
