#include "binary/compression.hpp"

#include <lz4.h>
#include <lz4hc.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <memory>
#include <span>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "os/memory.hpp"

namespace kpk {
namespace {

/// So that a false size costs no memory.
bool could_expand_to(Encoding encoding, std::string_view stored, uint64_t size) {
  // The most that each format can make of a byte.
  constexpr uint64_t kLz4Ratio = 255;
  constexpr uint64_t kZstdRatio = 32768;
  if (encoding == Encoding::kRaw || encoding == Encoding::kLz4Block)
    return size <= stored.size() * (encoding == Encoding::kRaw ? 1 : kLz4Ratio);
  const uint64_t declared = ZSTD_getFrameContentSize(stored.data(), stored.size());
  return (declared == size || declared == ZSTD_CONTENTSIZE_UNKNOWN) && size <= stored.size() * kZstdRatio;
}

uint64_t checked_size(Encoding encoding, std::string_view stored, uint64_t size) {
  if (!is_known(encoding)) {
    fail(ErrorKind::kFormat, "encoding ", static_cast<uint32_t>(encoding), " needs a newer kpack");
  }
  limits::check(std::max<uint64_t>(size, stored.size()), limits::kImageBytes, "bytes in one image");
  if (!could_expand_to(encoding, stored, size)) fail(ErrorKind::kFormat, "compressed data is damaged");
  return size;
}

void decode_into(std::span<char> out, Encoding encoding, std::string_view stored, std::string_view base) {
  size_t size = stored.size();
  if (encoding == Encoding::kRaw) {
    stored.copy(out.data(), out.size());
  } else if (encoding == Encoding::kLz4Block) {
    static_assert(limits::kImageBytes <= INT_MAX, "LZ4 takes sizes as int");
    size = static_cast<size_t>(
        LZ4_decompress_safe(stored.data(), out.data(), static_cast<int>(stored.size()), static_cast<int>(out.size())));
  } else {
    const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
    if (!context) throw std::bad_alloc();
    if (encoding == Encoding::kZstdDelta) ZSTD_DCtx_refPrefix(context.get(), base.data(), base.size());
    size = ZSTD_decompressDCtx(context.get(), out.data(), out.size(), stored.data(), stored.size());
  }
  if (size != out.size()) fail(ErrorKind::kFormat, "compressed data is damaged");
}

/// The decoder pays for each match, and for each block's tables. At level 19, SASS gets 4% larger and decodes in 17%
/// less time.
void favour_decoding(ZSTD_CCtx* context) {
  ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, 6);
#ifdef ZSTD_c_splitAfterSequences
  ZSTD_CCtx_setParameter(context, ZSTD_c_splitAfterSequences, ZSTD_ps_disable);
#elif defined(ZSTD_c_useBlockSplitter)  // Its name before zstd 1.5.7.
  ZSTD_CCtx_setParameter(context, ZSTD_c_useBlockSplitter, ZSTD_ps_disable);
#endif
}

}  // namespace

std::string zstd_compress(std::string_view bytes, int level, Favour favour, std::string_view base) {
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  if (favour == Favour::kDecoding) favour_decoding(context.get());
  if (!base.empty()) {
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog,
                           std::clamp(static_cast<int>(std::bit_width(base.size() + bytes.size())), 10, 30));
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_enableLongDistanceMatching, 1);
    ZSTD_CCtx_refPrefix(context.get(), base.data(), base.size());
  }
  std::string out(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress2(context.get(), out.data(), out.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) fail(ErrorKind::kInternal, "zstd failed: ", ZSTD_getErrorName(size));
  out.resize(size);
  out.shrink_to_fit();
  return out;
}

std::string lz4_compress(std::string_view bytes) {
  limits::check(bytes.size(), LZ4_MAX_INPUT_SIZE, "bytes in one image");
  const auto size = static_cast<int>(bytes.size());
  std::string out(static_cast<size_t>(LZ4_compressBound(size)), '\0');
  const int written = LZ4_compress_HC(bytes.data(), out.data(), size, static_cast<int>(out.size()), LZ4HC_CLEVEL_MAX);
  if (written <= 0) throw std::bad_alloc();
  out.resize(static_cast<size_t>(written));
  return out;
}

std::string decode(Encoding encoding, std::string_view stored, uint64_t size, std::string_view base) {
  std::string out = make_buffer(checked_size(encoding, stored, size));
  decode_into(out, encoding, stored, base);
  return out;
}

SharedBytes decode_shared(Encoding encoding, std::string_view stored, uint64_t size, std::string_view base) {
  auto* const out = static_cast<char*>(operator new(checked_size(encoding, stored, size)));
  SharedBytes bytes{{out, size}, std::shared_ptr<void>(out, [](void* memory) { operator delete(memory); })};
  prefault({out, size});
  decode_into({out, size}, encoding, stored, base);
  return bytes;
}

}  // namespace kpk
