// Copies a zip file with a few members changed.
//
// libarchive reads the members. Its writer would compress each anew, change names and add data descriptors, which PyPI
// refuses, so the copy is put together here from the original's own records.
#pragma once

#include <map>

#include "os/files.hpp"
#include "rewrite/splice.hpp"

namespace kpk::ops {

/// Every function throws if the file is damaged.
class ZipFile {
 public:
  explicit ZipFile(SharedBytes file);

  /// As they are stored, in the order of the members' places in the file, which is also that of a BundleReader.
  std::vector<std::string> names() const;

  /// Members that `replacements` lacks, by their position among names(), stay byte for byte as they are.
  void copy(const std::map<size_t, Chunks>& replacements, const ByteSink& write) const;

 private:
  struct Member {
    std::string_view record;  ///< In the directory.
    std::string_view name;
    uint64_t offset = 0;  ///< Of its local header.
    uint64_t packed_size = 0;
    uint64_t size = 0;
    uint32_t checksum = 0;
    uint16_t flags = 0;
    uint16_t method = 0;
  };

  static Member read_member(ByteReader& directory);
  static std::string directory_record(const Member& member);
  Chunks replace(Member& member, const Chunks& contents) const;

  SharedBytes file_;
  std::vector<Member> members_;  ///< In the directory's order.
  std::vector<size_t> by_place_;
  uint64_t directory_offset_ = 0;
  std::string_view comment_;
};

}  // namespace kpk::ops
