#include "fake_driver/images.hpp"

#include <lz4.h>
#include <zstd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "fake_driver/system.hpp"

namespace fake {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

std::string payload_of(const char* entry) {
  constexpr uint64_t kLz4 = 0x2000;
  constexpr uint64_t kZstd = 0x8000;
  const char* const stored = entry + field<uint32_t>(entry, 4);
  const auto flags = field<uint64_t>(entry, 40);
  if ((flags & (kLz4 | kZstd)) == 0) return {stored, field<uint64_t>(entry, 8)};
  const auto packed_size = field<uint32_t>(entry, 16);
  std::string code(field<uint64_t>(entry, 56), '\0');
  const size_t size = (flags & kZstd) != 0
                          ? ZSTD_decompress(code.data(), code.size(), stored, packed_size)
                          : static_cast<size_t>(LZ4_decompress_safe(stored, code.data(), static_cast<int>(packed_size),
                                                                    static_cast<int>(code.size())));
  require(size == code.size());
  return code;
}

std::string options_of(const char* entry) {
  const auto descriptor = field<uint32_t>(entry, 20);
  if (descriptor == 0) return {};
  return {entry + field<uint32_t>(entry, descriptor), field<uint32_t>(entry, descriptor + 4)};
}

}  // namespace

bool is_fatbin(const void* image) { return std::strncmp(static_cast<const char*>(image), "\x50\xED\x55\xBA", 4) == 0; }

std::vector<Image> unpack_fatbin(const void* fatbin) {
  constexpr uint16_t kPtx = 1;
  constexpr uint16_t kSass = 2;
  constexpr uint64_t kArchSpecific = 0x100000;
  const auto* const start = static_cast<const char*>(fatbin);
  require(field<uint16_t>(start, 4) == 1 && field<uint16_t>(start, 6) == 16);
  const char* const end = start + 16 + field<uint64_t>(start, 8);
  std::vector<Image> images;
  for (const char* entry = start + 16; entry != end;) {
    const uint64_t size = field<uint32_t>(entry, 4) + field<uint64_t>(entry, 8);
    require(field<uint32_t>(entry, 4) >= 64 && size % 8 == 0 && size <= static_cast<uint64_t>(end - entry));
    if (const auto kind = field<uint16_t>(entry, 0); kind == kPtx || kind == kSass) {
      images.push_back({kind == kPtx, field<uint32_t>(entry, 28), (field<uint64_t>(entry, 40) & kArchSpecific) != 0,
                        kind == kPtx ? options_of(entry) : "", payload_of(entry)});
    }
    entry += size;
  }
  return images;
}

}  // namespace fake
