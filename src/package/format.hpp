// The .kpk file. docs/dev/formats.md gives its layout, and the rules by which it may grow.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "package/module.hpp"

namespace kpk {

// Like PNG's, this magic is broken by any transfer that treats the file as text.
constexpr std::string_view kPackageMagic = "\x89KPK\r\n\x1a\n";

bool looks_like_package(std::string_view bytes);

/// The length of the package that `bytes` start with. Empty unless they start with an intact header.
std::optional<uint64_t> package_length(std::string_view bytes);

/// Checks and reads the tables, and touches no image. The blobs share `file`'s owner. Throws if the file
/// is foreign, damaged or too new.
Contents read_package(const SharedBytes& file);

/// A package file as pieces to write one after another, so that the images are not copied.
struct EncodedPackage {
  std::vector<SharedBytes> pieces;
  std::vector<std::string_view> views() const;
};

EncodedPackage encode_package(const Contents& contents);

}  // namespace kpk
