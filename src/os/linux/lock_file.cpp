#include "os/lock_file.hpp"

#include "os/linux/descriptor.hpp"
#include "os/linux/quiet_write.hpp"

namespace kpk {
namespace {

// In a shared folder the name may be anybody's link or pipe.
constexpr int kLockFlags = O_RDWR | O_NOFOLLOW | O_NONBLOCK;

struct flock range_of(uint64_t start, uint64_t length) {
  return {.l_type = F_WRLCK,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(start),
          .l_len = static_cast<off_t>(length)};
}

}  // namespace

LockFile::LockFile(std::unique_ptr<Descriptor> file) : file_(std::move(file)), mark_(file_->get()) {}

LockFile::~LockFile() {
  // A child that is between vfork and exec shares the locks, so closing is not enough.
  struct flock all = range_of(0, 0);
  all.l_type = F_UNLCK;
  fcntl(file_->get(), F_OFD_SETLK, &all);
}

std::unique_ptr<LockFile> LockFile::open_existing(const std::string& path) {
  auto file = std::make_unique<Descriptor>(path, kLockFlags);
  return std::unique_ptr<LockFile>(file->get() >= 0 ? new LockFile(std::move(file)) : nullptr);
}

std::unique_ptr<LockFile> LockFile::open(const std::string& path, Access access) {
  auto file = std::make_unique<Descriptor>(path, kLockFlags | O_CREAT, file_mode(access));
  if (file->get() < 0) return nullptr;
  if (overrides_umask(access)) fchmod(file->get(), file_mode(access));
  return std::unique_ptr<LockFile>(new LockFile(std::move(file)));
}

LockFile::Outcome LockFile::try_lock(uint64_t start, uint64_t length) {
  struct flock range = range_of(start, length);
  if (fcntl(file_->get(), F_OFD_SETLK, &range) == 0) return Outcome::kLocked;
  return errno == EAGAIN || errno == EACCES ? Outcome::kBusy : Outcome::kBroken;
}

std::optional<uint64_t> LockFile::end_of_lock_in(uint64_t start, uint64_t length) const {
  struct flock range = range_of(start, length);
  if (fcntl(file_->get(), F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK) return std::nullopt;
  return range.l_len > 0 ? static_cast<uint64_t>(range.l_start + range.l_len) : start + length;
}

bool LockFile::is_at(const std::string& path) const {
  struct stat own{};
  struct stat named{};
  return fstat(file_->get(), &own) == 0 && stat(path.c_str(), &named) == 0 && own.st_ino == named.st_ino &&
         own.st_dev == named.st_dev;
}

void LockFile::heartbeat() const { futimens(file_->get(), nullptr); }

int64_t LockFile::last_heartbeat() const {
  struct stat status{};
  fstat(file_->get(), &status);
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

std::string LockFile::read() const {
  std::string bytes(4096, '\0');
  bytes.resize(static_cast<size_t>(std::max<ssize_t>(pread(file_->get(), bytes.data(), bytes.size(), 0), 0)));
  return bytes;
}

void LockFile::write(std::string_view bytes) const {
  // Nothing depends on it, so a failure is no error.
  [[maybe_unused]] const bool worked =
      write_quietly([&] { return pwrite(file_->get(), bytes.data(), bytes.size(), 0); }) == std::ssize(bytes) &&
      ftruncate(file_->get(), static_cast<off_t>(bytes.size())) == 0;
}

}  // namespace kpk
