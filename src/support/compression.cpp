#include "support/compression.hpp"

#include <lz4.h>
#include <zstd.h>

#include <climits>

#include "support/error.hpp"

namespace kpk {

std::string zstd_compress(std::string_view bytes, int level) {
  std::string out(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(out.data(), out.size(), bytes.data(), bytes.size(), level);
  if (ZSTD_isError(size) != 0) fail(ErrorKind::kInternal, "zstd failed: ", ZSTD_getErrorName(size));
  out.resize(size);
  out.shrink_to_fit();
  return out;
}

std::string decode(Encoding encoding, std::string_view stored, uint64_t size) {
  if (!is_known(encoding)) {
    fail(ErrorKind::kFormat, "encoding ", static_cast<uint32_t>(encoding), " needs a newer kpack");
  }
  if (size >= kMaxDecodedSize || stored.size() >= kMaxDecodedSize) {
    fail(ErrorKind::kFormat, "an image claims ", size, " bytes, and the limit is 2 GiB");
  }
  static_assert(kMaxDecodedSize - 1 <= INT_MAX, "LZ4 takes sizes as int");
  if (encoding == Encoding::kRaw && stored.size() == size) return std::string(stored);

  std::string out(size, '\0');
  if (encoding == Encoding::kZstd && ZSTD_decompress(out.data(), size, stored.data(), stored.size()) == size) {
    return out;
  }
  if (encoding == Encoding::kLz4Block && LZ4_decompress_safe(stored.data(), out.data(), static_cast<int>(stored.size()),
                                                             static_cast<int>(size)) == static_cast<int>(size)) {
    return out;
  }
  fail(ErrorKind::kFormat, "compressed data is damaged");
}

}  // namespace kpk
