#include "package/module.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "os/mapping.hpp"
#include "package/link_set.hpp"
#include "ptx/clean.hpp"

namespace kpk {

Blob Blob::raw(SharedBytes bytes) {
  const uint64_t size = bytes.view.size();
  return {.stored = std::move(bytes), .size = size};
}

Blob Blob::compress(std::string_view bytes, int level, Favour favour) {
  Blob blob{.encoding = Encoding::kZstd,
            .stored = SharedBytes::own(zstd_compress(bytes, level, favour)),
            .size = bytes.size()};
  blob.checksum = kpk::checksum(blob.stored.view);
  return blob;
}

Blob Blob::delta(std::string_view bytes, const Blob& base, std::string_view base_bytes) {
  constexpr int kDeltaLevel = 9;  // Higher ones gain little on a near copy.
  Blob blob{.encoding = Encoding::kZstdDelta,
            .stored = SharedBytes::own(zstd_compress(bytes, kDeltaLevel, Favour::kSize, base_bytes)),
            .size = bytes.size(),
            .base = std::make_shared<const Blob>(base)};
  blob.checksum = kpk::checksum(blob.stored.view);
  return blob;
}

SharedBytes Blob::verify() const {
  SharedBytes bytes = snapshot(stored);
  if (checksum && *checksum != kpk::checksum(bytes.view)) {
    fail(ErrorKind::kFormat, "the package is damaged (a checksum does not match); copy or build it again");
  }
  return bytes;
}

std::string Blob::read() const { return decode(encoding, verify().view, size, base ? base->read_shared().view : ""); }

SharedBytes Blob::read_shared() const {
  return decode_shared(encoding, verify().view, size, base ? base->read_shared().view : "");
}

std::string Image::read_ptx() const {
  if (has_current_plan()) return code.read();
  return needs_link() ? clean_link_set(code.read()) : ptx::clean(code.read());
}

std::string Image::name() const {
  if (kind == Kind::kFatbin) return "fatbin";
  return is_ptx() ? arch.compute_name() : arch.sm_name();
}

const Image* Module::opaque_image() const {
  const auto found = std::ranges::find(images, Image::Kind::kFatbin, &Image::kind);
  return found != images.end() ? &*found : nullptr;
}

std::string describe_unreadable(const Image& opaque) {
  constexpr uint32_t kTileIr = 0x80;
  const char* const known_as = opaque.version == kTileIr               ? " (Tile IR)"
                               : opaque.version == kConcatenatedCubins ? " (cubins joined by --concat)"
                                                                       : "";
  return cat("a fatbin entry of unknown kind ", opaque.version, known_as, ", which only the driver can read");
}

std::string format_version(uint32_t version) { return cat(version / 100, '.', version % 100); }

}  // namespace kpk
