#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kpk {

/// The numbers are stored in packages.
enum class Encoding : uint32_t { kRaw = 0, kZstd = 1, kLz4Block = 2 };

constexpr bool is_known(Encoding encoding) { return encoding <= Encoding::kLz4Block; }

/// No image may expand past this, so that a damaged size field cannot ask for absurd memory. The largest
/// module of llama.cpp has 10 MB of PTX.
constexpr uint64_t kMaxDecodedSize = uint64_t{2} << 30;

std::string zstd_compress(std::string_view bytes, int level);

/// Throws unless `stored` decodes to exactly `size` bytes.
std::string decode(Encoding encoding, std::string_view stored, uint64_t size);

}  // namespace kpk
