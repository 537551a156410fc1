#include "os/file_stamp.hpp"

#include <sys/stat.h>

namespace kpk {

std::optional<FileStamp> file_stamp(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  const auto nanoseconds = [](timespec time) { return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec; };
  const FileStamp::Kind other = S_ISDIR(status.st_mode) ? FileStamp::Kind::kFolder : FileStamp::Kind::kOther;
  return FileStamp{S_ISREG(status.st_mode) ? FileStamp::Kind::kFile : other,
                   status.st_dev,
                   status.st_ino,
                   static_cast<uint64_t>(status.st_size),
                   nanoseconds(status.st_mtim),
                   nanoseconds(status.st_ctim)};
}

}  // namespace kpk
