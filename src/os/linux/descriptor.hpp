#pragma once

// For the files of this folder that make POSIX calls.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "os/files.hpp"

namespace kpk {

inline bool means_shortage(int code) {
  return code == EMFILE || code == ENFILE || code == EAGAIN || code == ENOMEM || code == ENOBUFS;
}

[[noreturn]] inline void fail_errno(std::string_view action, std::string_view path) {
  const int code = errno;
  throw Error(ErrorKind::kIo, cat("cannot ", action, ' ', path, ": ", std::generic_category().message(code)),
              {.is_shortage = means_shortage(code)});
}

/// Where the host has closed a standard stream, a new descriptor takes its number, and the host's output would land in
/// kpack's file. This moves such a descriptor out of the way.
inline int above_standard_streams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(descriptor);
  return moved;
}

class Descriptor {
 public:
  /// It is closed across exec. After a failure get() is negative, and errno says why.
  Descriptor(const std::string& path, int flags, mode_t mode = 0)
      : fd_(above_standard_streams(static_cast<int>(TEMP_FAILURE_RETRY(open(path.c_str(), flags | O_CLOEXEC, mode))))) {
  }
  /// Takes over one that is open.
  explicit Descriptor(int descriptor) : fd_(above_standard_streams(descriptor)) {}
  ~Descriptor() { close(); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return fd_; }
  /// Network file systems report write errors here.
  bool close() { return fd_ < 0 || ::close(std::exchange(fd_, -1)) == 0; }

 private:
  int fd_;
};

constexpr mode_t directory_mode(Access access) {
  if (access == Access::kPrivate || access == Access::kForCopy) return 0700;
  if (access == Access::kGroup) return S_ISGID | 0770;
  return access == Access::kPublic ? 0755 : 0777;
}

constexpr mode_t file_mode(Access access) { return directory_mode(access) & 0666; }

constexpr bool overrides_umask(Access access) {
  return access == Access::kPublic || access == Access::kShared || access == Access::kGroup;
}

/// Of an open regular file that is not empty. Throws with `path`.
SharedBytes map_descriptor(int descriptor, size_t size, std::string_view path);

}  // namespace kpk
