// Open files, for the other files of this folder.
#pragma once

#include <optional>

#include "os/files.hpp"
#include "os/windows/system.hpp"

namespace kpk {

/// Repeats `attempt` for up to a second while it fails because another program has the file open, as a virus scanner
/// has a new one. For an open file, a rename reports that access is denied; `denial_may_pass` is for such calls.
bool with_patience(const std::function<bool()>& attempt, bool denial_may_pass = false);

/// Others may read, write, rename and delete the file meanwhile, as they could on Linux.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

/// Windows's locks keep others from reading the locked bytes, so kpack's lie this far beyond any that a file has.
constexpr uint64_t kFirstLockByte = uint64_t{1} << 62;

class Descriptor {
 public:
  struct Options {
    DWORD rights = 0;
    DWORD creation = OPEN_EXISTING;
    Access access = Access::kDefault;
    DWORD flags = 0;
    DWORD sharing = kShareAll;
  };

  /// No child inherits it. After a failure it is false, and GetLastError() says why.
  Descriptor(const std::string& path, const Options& options);
  /// Throws after a failure.
  static Descriptor require(const std::string& path, const Options& options);

  explicit operator bool() const { return static_cast<bool>(handle_); }
  HANDLE get() const { return handle_.get(); }
  HANDLE release() { return handle_.release(); }
  bool close() { return handle_.close(); }

  /// All zero for a pipe or a device.
  BY_HANDLE_FILE_INFORMATION information() const;
  uint64_t size() const;
  bool is_same_as(const Descriptor& other) const;
  bool touch() const;

  /// It never waits. `start` counts from kFirstLockByte.
  bool lock(uint64_t start, uint64_t length, bool is_exclusive = true) const;
  void unlock(uint64_t start, uint64_t length) const;

 private:
  Handle handle_;
};

// These go on from the file's position, and throw with `path`.

void seek_to(HANDLE file, int64_t offset, DWORD origin, std::string_view path);
/// Stops at the end of the file, or after `most` bytes.
std::string read_up_to(HANDLE file, uint64_t most, std::string_view path);
void write_all(HANDLE file, std::string_view bytes, std::string_view path);

/// Of a regular file that is not empty.
SharedBytes map_descriptor(const Descriptor& file, std::string_view path);

/// Calls `visit` for each match of a pattern such as "folder/*", other than "." and "..". False if the folder cannot
/// be read.
bool find_files(const std::string& pattern, const std::function<void(std::string, const WIN32_FIND_DATAW&)>& visit);

}  // namespace kpk
