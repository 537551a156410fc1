#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kpk {

/// The numbers are stored in packages.
enum class Encoding : uint32_t { kRaw = 0, kZstd = 1, kLz4Block = 2 };

constexpr bool is_known(Encoding encoding) { return encoding <= Encoding::kLz4Block; }

std::string zstd_compress(std::string_view bytes, int level);

/// Throws unless `stored` decodes to exactly `size` bytes.
std::string decode(Encoding encoding, std::string_view stored, uint64_t size);

}  // namespace kpk
