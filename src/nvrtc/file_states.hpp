#pragma once

#include <map>

#include "base/hash.hpp"
#include "os/file_stamp.hpp"
#include "os/mutex.hpp"

namespace kpk::nvrtc {

/// All that a compile can learn about a path.
struct FileState {
  std::optional<FileStamp::Kind> kind;  ///< Empty if there is nothing.
  /// `#pragma once` goes by this, so two copies of a header are not the same as two ways to one.
  std::pair<uint64_t, uint64_t> identity;
  std::optional<Hash128> contents;  ///< Empty unless they were asked for and could be read.

  bool operator==(const FileState&) const = default;
};

/// Looks at a path anew each time, but hashes a file only once for as long as it does not change. Thread-safe.
class FileStates {
 public:
  /// Throws only a shortage.
  FileState look(const std::string& path, bool wants_contents);

 private:
  Mutex mutex_;
  std::map<std::pair<uint64_t, uint64_t>, std::pair<FileStamp, Hash128>> hashes_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::nvrtc
