#include "store/lease.hpp"

#include <ctime>

#include "store/disk_store.hpp"

namespace kpk {

bool HeartbeatMonitor::has_gone_silent(int64_t heartbeat) {
  if (heartbeat_ != heartbeat) since_ = Clock::now();
  heartbeat_ = heartbeat;
  return Clock::now() - since_ > kSilenceLimit;
}

Lease::Lease(const std::string& folder, Access access, CacheKey key, Urgency urgency, HeartbeatMonitor& monitor) {
  if (folder.empty()) return;
  const auto defer_to = [&](const LockFile& other) {
    state_ = monitor.has_gone_silent(other.last_heartbeat()) ? State::kSilent : State::kTaken;
  };
  const std::string urgent_path = cat(folder, '/', key.hash.hex(), ".lock");
  if (const auto urgent = urgency == Urgency::kBackground ? LockFile::open_existing(urgent_path) : nullptr;
      urgent && urgent->end_of_lock_in(0, 1)) {
    defer_to(*urgent);
    return;
  }
  path_ = urgency == Urgency::kUrgent ? urgent_path : cat(folder, '/', key.hash.hex(), "-background.lock");
  // A holder removes the file as it leaves, and the lock on a removed file keeps nobody out.
  for (int tries = 0; tries < 3; ++tries) {
    std::unique_ptr<LockFile> file = LockFile::open(path_, access);
    const LockFile::Outcome outcome = file ? file->try_lock(0, 1) : LockFile::Outcome::kBroken;
    if (outcome == LockFile::Outcome::kBroken) {
      if (file) remove_file(path_);
      return;
    }
    if (outcome == LockFile::Outcome::kBusy) {
      defer_to(*file);
      return;
    }
    if (!file->is_at(path_)) continue;
    file_ = std::move(file);
    state_ = State::kHeld;
    heartbeat();
    return;
  }
}

Lease::~Lease() {
  if (file_) remove_file(path_);
}

void Lease::heartbeat() const {
  if (file_) file_->heartbeat();
}

void remove_abandoned_locks(const std::string& folder) {
  constexpr int64_t kDay = 86400;
  for (const std::string& name : list_directory(folder)) {
    const std::string path = cat(folder, '/', name);
    const bool is_note = name.ends_with(kCrashNoteSuffix) || name.starts_with(kRememberedSourcesPrefix);
    const std::optional<FileStatus> status = is_note || name.ends_with(".lock") ? file_status(path) : std::nullopt;
    if (status && std::time(nullptr) - status->modified > (is_note ? 90 : 1) * kDay) remove_file(path);
  }
}

}  // namespace kpk
