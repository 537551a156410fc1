#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

namespace kpk {

/// The numbers are stored in packages.
enum class Encoding : uint32_t { kRaw = 0, kZstd = 1, kLz4Block = 2, kZstdDelta = 3 };

constexpr bool is_known(Encoding encoding) { return encoding <= Encoding::kZstdDelta; }

enum class Favour { kSize, kDecoding };

/// With a `base` the result is a kZstdDelta, which may refer to any part of that.
std::string zstd_compress(std::string_view bytes, int level, Favour favour = Favour::kSize, std::string_view base = {});

/// A kLz4Block, as small as that format allows.
std::string lz4_compress(std::string_view bytes);

/// Throws unless `stored` decodes to exactly `size` bytes.
std::string decode(Encoding encoding, std::string_view stored, uint64_t size, std::string_view base = {});
/// The same, and faster, since a string is filled with zeros first.
SharedBytes decode_shared(Encoding encoding, std::string_view stored, uint64_t size, std::string_view base = {});

}  // namespace kpk
