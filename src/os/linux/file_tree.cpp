#include "os/file_tree.hpp"

#include <filesystem>

#include "base/error.hpp"

namespace kpk {
namespace {

namespace fs = std::filesystem;

FileKind kind_of(const fs::directory_entry& entry) {
  if (entry.is_symlink()) return FileKind::kLink;
  if (entry.is_directory()) return FileKind::kDirectory;
  return entry.is_regular_file() ? FileKind::kRegular : FileKind::kOther;
}

template <class Action>
void transfer(std::string_view verb, const std::string& from, const std::string& to, const Action& action) {
  try {
    action();
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::kIo, "cannot ", verb, ' ', from, " to ", to, ": ", error.code().message());
  }
}

}  // namespace

std::vector<FolderEntry> read_folder(const std::string& path) {
  try {
    std::vector<FolderEntry> entries;
    for (const fs::directory_entry& entry : fs::directory_iterator(path))
      entries.push_back({entry.path().filename(), kind_of(entry)});
    return entries;
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::kIo, "cannot read ", printable(path), ": ", error.code().message());
  }
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code ignored;
  return fs::equivalent(one, other, ignored);
}

void copy_file(const std::string& from, const std::string& to) {
  transfer("copy", from, to, [&] {
    fs::copy_file(from, to);
    fs::last_write_time(to, fs::last_write_time(from));
  });
  copy_permissions(from, to);
}

void copy_link(const std::string& from, const std::string& to) {
  transfer("copy", from, to, [&] { fs::copy_symlink(from, to); });
}

void copy_permissions(const std::string& from, const std::string& to) {
  transfer("copy", from, to,
           [&] { fs::permissions(to, fs::status(from).permissions() & (fs::perms::all | fs::perms::sticky_bit)); });
}

void move_file(const std::string& from, const std::string& to) {
  transfer("move", from, to, [&] {
    if (fs::is_directory(from)) fs::permissions(from, fs::perms::owner_write, fs::perm_options::add);
    fs::rename(from, to);
  });
}

bool remove_tree(const std::string& path) {
  std::error_code error;
  for (fs::recursive_directory_iterator at(path, error), end; at != end; at.increment(error)) {
    if (fs::is_directory(at->symlink_status(error))) fs::permissions(*at, fs::perms::owner_all, error);
  }
  fs::remove_all(path, error);
  return !error;
}

}  // namespace kpk
