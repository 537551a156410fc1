// Files that hold other files: wheels and other zip files, tar files, and the packages of conda and of Linux
// distributions. libarchive reads them. A member's name is only ever shown or copied, and never becomes a path on this
// machine.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/bytes.hpp"

namespace kpk::ops {

/// How much of a file's start tells what it is.
constexpr size_t kStartBytes = 512;

/// By its start. A compressed file counts as a bundle, even of that one file. So does a kind of archive that
/// cannot be read, for which BundleReader throws.
bool looks_like_bundle(std::string_view start);
/// The bundle that follows a program's own contents, as in a launcher or an installer. Empty if there is none.
std::optional<SharedBytes> appended_bundle(const SharedBytes& program);

/// What one file and the bundles inside it may unpack to, so that a small file cannot fill the disk or take hours.
class UnpackLimit {
 public:
  explicit UnpackLimit(uint64_t file_size);

  // These throw past the limit.
  void count_member();
  void count_bytes(uint64_t bytes);

 private:
  const uint64_t most_bytes_;
  uint64_t bytes_ = 0;
  uint64_t members_ = 0;
};

/// Goes through the members in turn. Every function throws if the bundle is damaged.
class BundleReader {
 public:
  BundleReader(SharedBytes file, UnpackLimit& limit);
  ~BundleReader();
  BundleReader(const BundleReader&) = delete;
  BundleReader& operator=(const BundleReader&) = delete;

  /// Moves to the next member, and says whether there is one.
  bool next();
  /// For a compressed file that is no archive, "data".
  const std::string& name() const { return name_; }
  /// Its first 512 bytes, or all of a shorter one. Empty for a folder or a link.
  std::string_view start() const { return start_; }

  // At most one of these for each member.
  /// Into memory, or if it is large into a temporary file that has no name.
  SharedBytes extract();
  void read(const std::function<void(std::string_view)>& take);

 private:
  struct Library;

  size_t read_some(std::string& buffer);
  void count(uint64_t bytes);

  SharedBytes file_;
  UnpackLimit& limit_;
  const std::unique_ptr<Library> library_;
  std::string name_;
  std::string start_;
  uint64_t counted_ahead_ = 0;  ///< The bytes that the member has declared and not yet given.
  uint64_t counted_ = 0;        ///< For this bundle.
};

}  // namespace kpk::ops
