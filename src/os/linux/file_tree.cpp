#include "os/file_tree.hpp"

#include <linux/limits.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include <array>
#include <filesystem>

#include "os/linux/descriptor.hpp"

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

void copy_with_holes(const std::string& from, const std::string& to, off_t size) {
  const Descriptor source(from, O_RDONLY);
  if (source.get() < 0) fail_errno("open", from);
  Descriptor copy(to, O_WRONLY | O_CREAT | O_EXCL, file_mode(Access::kForCopy));
  if (copy.get() < 0) fail_errno("create", to);
  for (off_t at = 0; (at = lseek(source.get(), at, SEEK_DATA)) >= 0;) {
    const off_t end = lseek(source.get(), at, SEEK_HOLE);
    lseek(copy.get(), at, SEEK_SET);
    while (at < end) {
      if (sendfile(copy.get(), source.get(), &at, static_cast<size_t>(end - at)) <= 0) fail_errno("write", to);
    }
  }
  if (errno != ENXIO) fail_errno("read", from);  // That is how the data ends.
  if (ftruncate(copy.get(), size) != 0 || !copy.close()) fail_errno("write", to);
}

void copy_extended_attributes(const std::string& from, const std::string& to, std::vector<std::string>& lost) {
  if (llistxattr(from.c_str(), nullptr, 0) <= 0) return;
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(static_cast<size_t>(std::max<ssize_t>(llistxattr(from.c_str(), names.data(), names.size()), 0)));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string_view each : split(names, {"\0", 1})) {
    const std::string name(each);
    const ssize_t size = lgetxattr(from.c_str(), name.c_str(), value.data(), value.size());
    if (size < 0 || lsetxattr(to.c_str(), name.c_str(), value.data(), static_cast<size_t>(size), 0) != 0)
      lost.push_back("its attribute " + printable(name));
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

std::string file_identity(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? cat(status.st_dev, ':', status.st_ino) : path;
}

void copy_entry(const std::string& from, const std::string& to) {
  struct stat status{};
  if (lstat(from.c_str(), &status) != 0) fail_errno("read", from);
  if (S_ISREG(status.st_mode)) {
    copy_with_holes(from, to, status.st_size);
  } else if (S_ISLNK(status.st_mode)) {
    transfer("copy", from, to, [&] { fs::copy_symlink(from, to); });
  } else if (mknod(to.c_str(), status.st_mode, status.st_rdev) != 0) {
    fail_errno("create", to);
  }
}

void make_hard_link(const std::string& existing, const std::string& added) {
  transfer("link", existing, added, [&] { fs::create_hard_link(existing, added); });
}

void make_relative_link(const std::string& target, const std::string& link) {
  transfer("link", target, link,
           [&] { fs::create_symlink(fs::path(target).lexically_relative(parent_path(link)), link); });
}

std::vector<std::string> copy_attributes(const std::string& from, const std::string& to, Times times) {
  struct stat status{};
  if (lstat(from.c_str(), &status) != 0) return {"its attributes"};
  std::vector<std::string> lost;
  // The owner goes first, since changing it takes away setuid bits and capabilities.
  mode_t mode = status.st_mode & ALLPERMS;
  for (const bool is_user : {true, false}) {
    constexpr auto kSame = static_cast<uid_t>(-1);
    if (lchown(to.c_str(), is_user ? status.st_uid : kSame, is_user ? kSame : status.st_gid) == 0) continue;
    const mode_t bit = is_user ? S_ISUID : S_ISGID;
    lost.push_back(cat(is_user ? "its owner" : "its group", (mode & bit) != 0 ? " and the bit that sets it" : ""));
    mode &= ~bit;
  }
  copy_extended_attributes(from, to, lost);
  if (!S_ISLNK(status.st_mode) && chmod(to.c_str(), mode) != 0) lost.emplace_back("its mode");
  const std::array both{status.st_atim, status.st_mtim};
  if (times == Times::kKeep && utimensat(AT_FDCWD, to.c_str(), both.data(), AT_SYMLINK_NOFOLLOW) != 0)
    lost.emplace_back("its time");
  return lost;
}

SharedBytes map_replaceable_file(const std::string& path) { return map_file(path); }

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
