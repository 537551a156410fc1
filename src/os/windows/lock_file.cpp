#include "os/lock_file.hpp"

#include "os/windows/descriptor.hpp"

namespace kpk {
namespace {

std::unique_ptr<Descriptor> open_for_locks(const std::string& path, DWORD creation, Access access) {
  // In a shared folder the name may be anybody's link.
  auto file = std::make_unique<Descriptor>(
      path, Descriptor::Options{GENERIC_READ | GENERIC_WRITE, creation, access, FILE_FLAG_OPEN_REPARSE_POINT});
  return *file ? std::move(file) : nullptr;
}

/// Windows cannot be asked about locks, so this takes a shared one for a moment.
bool has_lock_in(const Descriptor& file, uint64_t start, uint64_t length) {
  if (!file.lock(start, length, false)) return GetLastError() == ERROR_LOCK_VIOLATION;
  file.unlock(start, length);
  return false;
}

}  // namespace

LockFile::LockFile(std::unique_ptr<Descriptor> file) : file_(std::move(file)), mark_(0) {}

LockFile::~LockFile() = default;

std::unique_ptr<LockFile> LockFile::open_existing(const std::string& path) {
  std::unique_ptr<Descriptor> file = open_for_locks(path, OPEN_EXISTING, Access::kDefault);
  return std::unique_ptr<LockFile>(file ? new LockFile(std::move(file)) : nullptr);
}

std::unique_ptr<LockFile> LockFile::open(const std::string& path, Access access) {
  std::unique_ptr<Descriptor> file = open_for_locks(path, OPEN_ALWAYS, access);
  return std::unique_ptr<LockFile>(file ? new LockFile(std::move(file)) : nullptr);
}

LockFile::Outcome LockFile::try_lock(uint64_t start, uint64_t length) {
  if (file_->lock(start, length)) return Outcome::kLocked;
  return GetLastError() == ERROR_LOCK_VIOLATION ? Outcome::kBusy : Outcome::kBroken;
}

std::optional<uint64_t> LockFile::end_of_lock_in(uint64_t start, uint64_t length) const {
  if (!has_lock_in(*file_, start, length)) return std::nullopt;
  // Bisects for the last byte that is locked.
  while (length > 1) {
    const uint64_t half = length / 2;
    if (has_lock_in(*file_, start + half, length - half)) {
      start += half;
      length -= half;
    } else {
      length = half;
    }
  }
  return start + 1;
}

bool LockFile::is_at(const std::string& path) const { return file_->is_same_as(Descriptor(path, {})); }

void LockFile::heartbeat() const { file_->touch(); }

int64_t LockFile::last_heartbeat() const {
  return static_cast<int64_t>(ticks_of(file_->information().ftLastWriteTime));
}

std::string LockFile::read() const {
  constexpr uint64_t kLongest = 4096;
  try {
    seek_to(file_->get(), 0, FILE_BEGIN, "");
    return read_up_to(file_->get(), kLongest, "");
  } catch (const Error&) {
    return {};
  }
}

void LockFile::write(std::string_view bytes) const {
  try {
    seek_to(file_->get(), 0, FILE_BEGIN, "");
    write_all(file_->get(), bytes, "");
    SetEndOfFile(file_->get());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): nothing depends on it.
  }
}

}  // namespace kpk
