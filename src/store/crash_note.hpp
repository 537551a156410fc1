#pragma once

#include "os/lock_file.hpp"
#include "store/entry.hpp"

namespace kpk {

/// A file in the cache's folder that exists while a unit is being compiled inside the host's own process. If the
/// compiler crashes, it takes the host with it and the file stays. So the next start knows not to try the same again. A
/// process that is killed during a compile leaves one too.
class CrashNote {
 public:
  /// With an empty `folder` nothing is noted.
  CrashNote(const std::string& folder, Access access, CacheKey key);
  ~CrashNote();
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;

  /// Whether a process has died while it was compiling the unit.
  bool is_left_over() const { return is_left_over_; }
  /// Before a compile in this process. The note then lasts as long as this object.
  void write();
  /// For when the unit has been compiled after all.
  void clear();

 private:
  const std::string path_;
  const Access access_;
  std::unique_ptr<LockFile> file_;  ///< Locked, which tells it from one that is left over.
  bool is_left_over_ = false;
};

}  // namespace kpk
