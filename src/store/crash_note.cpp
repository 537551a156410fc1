#include "store/crash_note.hpp"

#include <utility>

#include "store/lease.hpp"

namespace kpk {

CrashNote::CrashNote(const std::string& folder, Access access, CacheKey key)
    : path_(folder.empty() ? "" : cat(folder, '/', key.hash.hex(), kCrashNoteSuffix)), access_(access) {
  const std::unique_ptr<LockFile> found = path_.empty() ? nullptr : LockFile::open_existing(path_);
  is_left_over_ = found && !found->end_of_lock_in(0, 1);
  if (is_left_over_) found->heartbeat();
}

CrashNote::~CrashNote() {
  if (file_) remove_file(path_);
}

void CrashNote::write() {
  file_ = path_.empty() ? nullptr : LockFile::open(path_, access_);
  if (file_) file_->try_lock(0, 1);
}

void CrashNote::clear() {
  if (std::exchange(is_left_over_, false)) remove_file(path_);
}

}  // namespace kpk
