#include "os/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <thread>
#include <utility>

#include "base/limits.hpp"
#include "os/linux/descriptor.hpp"
#include "os/linux/quiet_write.hpp"
#include "os/process.hpp"

namespace kpk {
namespace {

void require_open(const Descriptor& file, const std::string& path) {
  if (file.get() < 0) fail_errno("open", path);
}

struct stat status_of(const Descriptor& file, const std::string& path) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) fail_errno("read", path);
  return status;
}

std::string read_to_end(const Descriptor& file, const std::string& path, uint64_t limit) {
  const auto check_size = [&](uint64_t size) {
    if (size > limit) fail(ErrorKind::kIo, "cannot read ", path, ": it is larger than ", limit, " bytes");
  };
  const auto expected = static_cast<uint64_t>(status_of(file, path).st_size);
  check_size(expected);
  std::string bytes(std::max<uint64_t>(expected + 1, 4096), '\0');
  for (size_t filled = 0;;) {
    if (filled == bytes.size()) bytes.resize(filled + std::min<uint64_t>(filled, limit - filled) + 1);
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), bytes.data() + filled, bytes.size() - filled));
    if (count < 0) fail_errno("read", path);
    if (count == 0) {
      bytes.resize(filled);
      return bytes;
    }
    filled += static_cast<size_t>(count);
    check_size(filled);
  }
}

/// Opening a pipe in the usual way would wait for ever for a writer that never comes. Returns what it has read.
std::string wait_for_writer(const Descriptor& file, const std::string& path) {
  constexpr int kMilliseconds = 1000;
  if (S_ISREG(status_of(file, path).st_mode)) return {};
  std::string start;
  pollfd watched{.fd = file.get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&watched, 1, kMilliseconds)) == 0) {
    char first = 0;
    const ssize_t count = read(file.get(), &first, 1);
    if (count == 0) fail(ErrorKind::kIo, "cannot read ", path, ": it is a pipe that nothing writes to");
    if (count > 0) start += first;
  }
  fcntl(file.get(), F_SETFL, 0);
  return start;
}

void write_all(const Descriptor& file, std::string_view bytes, const std::string& path) {
  while (!bytes.empty()) {
    const ssize_t count =
        write_quietly([&] { return TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size())); });
    if (count < 0) fail_errno("write", path);
    bytes.remove_prefix(static_cast<size_t>(count));
  }
}

/// Where a chain of links ends.
struct LinkEnd {
  std::string path;
  /// Set if the chain goes through one of this process's descriptors, as /dev/stdout does.
  std::optional<int> descriptor;
};

LinkEnd follow_links(const std::string& start) {
  constexpr int kMostLinks = 40;
  std::string path = start;
  for (int i = 0; i < kMostLinks; ++i) {
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0 || !S_ISLNK(status.st_mode)) return {path};
    const std::optional<uint64_t> number = parse_number(base_name(path));
    if (number && real_path(parent_path(path)) == real_path("/proc/self/fd")) return {path, static_cast<int>(*number)};
    // In a shared folder, somebody could lead a privileged program to any file.
    if (status.st_uid != geteuid() && status.st_uid != 0)
      fail(ErrorKind::kIo, "cannot write ", start, ": ", path, " is a link of another user's");
    std::error_code unreadable;
    path = std::filesystem::path(parent_path(path)) / std::filesystem::read_symlink(path, unreadable);
  }
  errno = ELOOP;
  fail_errno("write", start);
}

}  // namespace

std::optional<std::string> follow_to_file(const std::string& path) {
  LinkEnd end = follow_links(path);
  const std::optional<FileStatus> status = file_status(end.path);
  return end.descriptor || (status && !status->is_regular) ? std::nullopt : std::optional(std::move(end.path));
}

void write_to_stream(const std::string& path, std::string_view bytes) {
  // Opening a descriptor's file again would give it another offset, and the program's output would be overwritten.
  const std::optional<int> own = follow_links(path).descriptor;
  const Descriptor stream =
      own ? Descriptor(fcntl(*own, F_DUPFD_CLOEXEC, 0)) : Descriptor(path, O_WRONLY | O_NONBLOCK | O_NOCTTY);
  require_open(stream, path);
  if (S_ISBLK(status_of(stream, path).st_mode)) fail(ErrorKind::kIo, "cannot write ", path, ": it is a disk");
  pollfd watched{.fd = stream.get(), .events = POLLOUT};
  if (poll(&watched, 1, 0) == 0) fail(ErrorKind::kIo, "cannot write ", path, ": its reader does not keep up");
  write_all(stream, bytes, path);
}

std::optional<FileStatus> file_status(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  // Where each user has a group of their own, the umask is 002 and that group holds nobody else.
  const bool own_group = status.st_gid == getegid() && status.st_gid == geteuid() && status.st_gid != 0;
  return FileStatus{
      .size = static_cast<uint64_t>(status.st_size),
      .modified = status.st_mtime,
      .is_directory = S_ISDIR(status.st_mode),
      .is_regular = S_ISREG(status.st_mode),
      .has_foreign_owner = status.st_uid != geteuid() && status.st_uid != 0,
      .others_can_write = (status.st_mode & (own_group ? S_IWOTH : S_IWGRP | S_IWOTH)) != 0,
      .everyone_can_write = (status.st_mode & S_IWOTH) != 0,
      .owner = status.st_uid,
      .group = status.st_gid,
  };
}

void require_free_descriptor() {
  const Descriptor probe("/", O_PATH);
  if (probe.get() < 0 && means_shortage(errno)) fail_errno("open", "a file");
}

std::string read_file(const std::string& path, uint64_t limit) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  require_open(file, path);
  const std::string start = wait_for_writer(file, path);
  return read_to_end(file, path, limit).insert(0, start);
}

SharedBytes map_file(const std::string& path) {
  const Descriptor file(path, O_RDONLY);
  require_open(file, path);
  const struct stat status = status_of(file, path);
  const auto size = static_cast<size_t>(status.st_size);
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
    fail(ErrorKind::kIo, "cannot read ", path, ": it is a device, not a file");
  if (!S_ISREG(status.st_mode) || size == 0) return SharedBytes::own(read_to_end(file, path, limits::kImageBytes));
  return map_descriptor(file.get(), size, path);
}

FileReplacement::FileReplacement(std::string path, Access access)
    : path_(std::move(path)),
      temporary_(cat(parent_path(path_), '/', temporary_name())),
      file_(std::make_unique<Descriptor>(temporary_, O_WRONLY | O_CREAT | O_EXCL, file_mode(access))) {
  if (file_->get() < 0) fail_errno("create", path_);
  // Some file systems have no modes; the bytes matter more.
  if (overrides_umask(access)) fchmod(file_->get(), file_mode(access));
}

FileReplacement::~FileReplacement() {
  if (!temporary_.empty()) remove_file(temporary_);
}

void FileReplacement::write(std::string_view bytes) { write_all(*file_, bytes, path_); }

void FileReplacement::commit(Durability durability) {
  if (durability == Durability::kSynced && fsync(file_->get()) != 0) fail_errno("write", path_);
  if (!file_->close()) fail_errno("write", path_);
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_errno("replace", path_);
  temporary_.clear();
}

std::string read_start(const std::string& path, size_t size) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  require_open(file, path);
  std::string bytes(size, '\0');
  const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), bytes.data(), size));
  if (count < 0) fail_errno("read", path);
  bytes.resize(static_cast<size_t>(count));
  return bytes;
}

uint64_t append_to_file(const std::string& path, uint64_t offset,
                        const std::function<std::string(std::string_view)>& addition, Access access) {
  const Descriptor file(path, O_RDWR | O_CREAT | O_APPEND, file_mode(access));
  require_open(file, path);
  if (!S_ISREG(status_of(file, path).st_mode)) fail(ErrorKind::kIo, "cannot add to ", path, ": it is not a file");
  constexpr int kLockTries = 1000;
  // Where locks do not work, or their holder has stopped, a single appending write is still whole.
  static std::atomic<int> patience = kLockTries;  // Once it has run out, a process waits no more until it gets a lock.
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && patience > 0) {
    --patience;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) patience = kLockTries;
  lseek(file.get(), static_cast<off_t>(offset), SEEK_SET);
  write_all(file, addition(read_to_end(file, path, limits::kProfileBytes)), path);
  const auto size = static_cast<uint64_t>(status_of(file, path).st_size);
  flock(file.get(), LOCK_UN);  // A child forked meanwhile shares the lock, so closing is not enough.
  return size;
}

void replace_end(const std::string& path, size_t count, std::string_view bytes) {
  const Descriptor file(path, O_WRONLY | O_NONBLOCK);
  require_open(file, path);
  if (lseek(file.get(), -static_cast<off_t>(count), SEEK_END) < 0) fail_errno("write", path);
  write_all(file, bytes, path);
}

void make_directories(const std::string& path, Access access) {
  if (const auto status = file_status(path); status && status->is_directory) return;
  if (const std::string parent = parent_path(path); parent != path) make_directories(parent, access);
  if (mkdir(path.c_str(), directory_mode(access)) == 0) {
    const auto above = access == Access::kGroup ? file_status(parent_path(path)) : std::nullopt;
    if (above && chown(path.c_str(), -1, above->group) != 0) return;  // This user is not in that group.
    if (overrides_umask(access)) chmod(path.c_str(), directory_mode(access));
    return;
  }
  const int code = errno;
  if (const auto status = file_status(path); status && status->is_directory) return;  // Lost a race.
  errno = code == EEXIST ? ENOTDIR : code;
  fail_errno("create the folder", path);
}

bool could_write_in(const std::string& folder) {
  if (const auto status = file_status(folder))
    return status->is_directory && faccessat(AT_FDCWD, folder.c_str(), W_OK | X_OK, AT_EACCESS) == 0;
  return parent_path(folder) != folder && could_write_in(parent_path(folder));
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  while (const dirent* const entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

bool remove_file(const std::string& path) { return unlink(path.c_str()) == 0; }

bool touch_file(const std::string& path) { return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0; }

std::string absolute_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute.string();
}

std::string real_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? path : real.string();
}

TemporaryDirectory::TemporaryDirectory() : path_(environment_variable("TMPDIR").value_or("/tmp") + "/kpack-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail_errno("create the folder", path_);
}

SharedBytes spool(const std::function<void(const ByteSink&)>& produce) {
  // The file loses its name at once, so that nothing is left however the process ends.
  std::optional<TemporaryDirectory> folder(std::in_place);
  const std::string path = folder->path() + "/spool";
  const Descriptor file(path, O_RDWR | O_CREAT, file_mode(Access::kPrivate));
  require_open(file, path);
  folder.reset();
  produce([&](std::string_view bytes) { write_all(file, bytes, path); });
  const auto size = static_cast<size_t>(status_of(file, path).st_size);
  return size > 0 ? map_descriptor(file.get(), size, path) : SharedBytes::own("");
}

}  // namespace kpk
