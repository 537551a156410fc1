#pragma once

#include <memory>
#include <optional>
#include <string>

#include "os/close_on_fork.hpp"
#include "os/files.hpp"

namespace kpk {

/// An open file whose byte ranges can be locked against every other LockFile, in this process or another, also
/// over NFS. The locks end with the object or the process. No method waits or throws.
class LockFile {
 public:
  /// Makes the file if need be. Null if it cannot be opened.
  static std::unique_ptr<LockFile> open(const std::string& path, Access access);
  /// Null if it does not exist.
  static std::unique_ptr<LockFile> open_existing(const std::string& path);
  ~LockFile();
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;

  enum class Outcome { kLocked, kBusy, kBroken };
  Outcome try_lock(uint64_t start, uint64_t length);
  /// The end of somebody else's lock inside the range, if there is one.
  std::optional<uint64_t> end_of_lock_in(uint64_t start, uint64_t length) const;

  /// False once the path has been removed, or leads to another file.
  bool is_at(const std::string& path) const;

  /// Shows that the holder is alive: changes what last_heartbeat() gives to others.
  void heartbeat() const;
  /// Only its changes mean anything, since the file system's clock may be another machine's.
  int64_t last_heartbeat() const;

  /// The whole of a short file, under a lock. Empty after a failure.
  std::string read() const;
  void write(std::string_view bytes) const;

 private:
  explicit LockFile(std::unique_ptr<Descriptor> file);

  std::unique_ptr<Descriptor> file_;
  CloseOnFork mark_;
};

}  // namespace kpk
