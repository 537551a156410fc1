#pragma once

// Limits on input, so that no file can ask for absurd memory or time. docs/reference.md lists them.

#include <cstdint>

#include "base/error.hpp"

namespace kpk::limits {

/// Of one image or cache entry, once decoded.
constexpr uint64_t kImageBytes = (uint64_t{2} << 30) - 1;
constexpr uint64_t kImagesInModule = 1024;
constexpr uint64_t kModules = 1 << 20;
constexpr uint64_t kPackageSections = 256;
/// Sections or symbols of an ELF file, and declarations in PTX.
constexpr uint64_t kSymbols = 1 << 22;
constexpr uint64_t kNameBytes = 1 << 16;
constexpr uint64_t kProfileBytes = uint64_t{64} << 20;

// Of a wheel, conda package or tar file, with those inside it. It may unpack to a multiple of its size, and some more.
constexpr uint64_t kBundleMembers = 1 << 21;
constexpr uint64_t kBundleDepth = 4;
constexpr uint64_t kBundleRatio = 100;
constexpr uint64_t kBundleAllowance = uint64_t{1} << 30;

/// Throws if `count` is past `limit`.
inline void check(uint64_t count, uint64_t limit, std::string_view what) {
  if (count > limit)
    fail(ErrorKind::kFormat, "it has ", count, ' ', what, ", and the limit is ", limit,
         "; it is damaged, or must be split up");
}

}  // namespace kpk::limits
