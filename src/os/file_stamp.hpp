#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace kpk {

/// Tells one file from another, and one of its versions from the next.
struct FileStamp {
  enum class Kind : uint64_t { kFile = 1, kFolder, kOther };

  Kind kind = Kind::kOther;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  // In nanoseconds since 1970. No program can set the second.
  int64_t modified = 0;
  int64_t changed = 0;

  auto operator<=>(const FileStamp&) const = default;
};

/// Of what the path leads to. Empty if that cannot be reached, and always on Windows.
std::optional<FileStamp> file_stamp(const std::string& path);

}  // namespace kpk
