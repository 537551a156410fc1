// Files that hold other files: wheels and other zip files, conda packages and tar files. libarchive reads and writes
// them. A member's name is only ever shown or copied, and never becomes a path on this machine.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "rewrite/splice.hpp"

namespace kpk::ops {

/// By its first 512 bytes. A compressed file is taken for a tar file.
bool looks_like_bundle(std::string_view start);
/// By its suffix, or by its place in an exported container image.
bool is_named_like_bundle(std::string_view name);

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
  const std::string& name() const { return name_; }
  /// Its first 512 bytes, or all of a shorter one. Empty for a folder or a link.
  std::string_view start() const { return start_; }

  // At most one of these for each member.
  /// Into a temporary file that has no name.
  SharedBytes extract();
  void read(const std::function<void(std::string_view)>& take);

  /// Writes all members as a zip file, with other contents for those that `replacements` has by their position. The
  /// same members give the same bytes, as long as the time zone is the same.
  void copy_as_zip(const std::map<size_t, Chunks>& replacements, const std::function<void(std::string_view)>& write);

 private:
  struct Library;

  size_t read_some(std::string& buffer);

  SharedBytes file_;
  UnpackLimit& limit_;
  const std::unique_ptr<Library> library_;
  std::string name_;
  std::string start_;
  uint64_t counted_ahead_ = 0;  ///< The bytes that the member has declared and not yet given.
};

/// "sha256=" and the digest, as a wheel's RECORD has it.
std::string record_hash(const Chunks& contents);

}  // namespace kpk::ops
