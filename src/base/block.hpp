#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#else
#include <arm_neon.h>
#endif

namespace kpk {

constexpr size_t kBlockSize = 16;

/// Sixteen bytes of text, tested all at once. A test gives another Block, whose bytes are 0xFF where it holds and else
/// 0.
class Block {
 public:
  // NOLINTBEGIN(portability-simd-intrinsics): the standard has no vectors yet.
#if defined(__x86_64__) || defined(_M_X64)
  static Block at(const char* text) { return Block(_mm_loadu_si128(reinterpret_cast<const __m128i*>(text))); }
  static Block of(char c) { return Block(_mm_set1_epi8(c)); }
  Block equals(Block other) const { return Block(_mm_cmpeq_epi8(bytes_, other.bytes_)); }
  Block operator|(Block other) const { return Block(_mm_or_si128(bytes_, other.bytes_)); }
  Block operator&(Block other) const { return Block(_mm_and_si128(bytes_, other.bytes_)); }
  Block operator-(Block other) const { return Block(_mm_sub_epi8(bytes_, other.bytes_)); }
  Block at_most(char c) const { return equals(Block(_mm_min_epu8(bytes_, of(c).bytes_))); }
  Block without(Block other) const { return Block(_mm_andnot_si128(other.bytes_, bytes_)); }
  /// Of a test's result: bit i is set if it holds for byte i.
  uint32_t bits() const { return static_cast<uint32_t>(_mm_movemask_epi8(bytes_)); }

 private:
  using Vector = __m128i;
#else
  static Block at(const char* text) { return Block(vld1q_u8(reinterpret_cast<const uint8_t*>(text))); }
  static Block of(char c) { return Block(vdupq_n_u8(static_cast<uint8_t>(c))); }
  Block equals(Block other) const { return Block(vceqq_u8(bytes_, other.bytes_)); }
  Block operator|(Block other) const { return Block(vorrq_u8(bytes_, other.bytes_)); }
  Block operator&(Block other) const { return Block(vandq_u8(bytes_, other.bytes_)); }
  Block operator-(Block other) const { return Block(vsubq_u8(bytes_, other.bytes_)); }
  Block at_most(char c) const { return Block(vcleq_u8(bytes_, of(c).bytes_)); }
  Block without(Block other) const { return Block(vbicq_u8(bytes_, other.bytes_)); }
  uint32_t bits() const {
    const uint8x16_t weighed = vandq_u8(bytes_, vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
    return vaddv_u8(vget_low_u8(weighed)) | (uint32_t{vaddv_u8(vget_high_u8(weighed))} << 8);
  }

 private:
  using Vector = uint8x16_t;
#endif
  // NOLINTEND(portability-simd-intrinsics)

  explicit Block(Vector bytes) : bytes_(bytes) {}

  Vector bytes_;

 public:
  Block is(char c) const { return equals(of(c)); }
  Block is_between(char first, char last) const { return (*this - of(first)).at_most(static_cast<char>(last - first)); }
  void copy_to(void* out) const { std::memcpy(out, &bytes_, kBlockSize); }
};

constexpr size_t kWindowSize = 4 * kBlockSize;

/// Bit i is set if a test holds for byte i of a window.
inline uint64_t bits_of(const std::array<Block, 4>& window) {
  const auto part = [&](size_t number) { return uint64_t{window[number].bits()} << (number * kBlockSize); };
  return part(0) | part(1) | part(2) | part(3);
}

/// The same for `test`, which takes a Block, and the window at `text`.
template <class Test>
[[gnu::always_inline]] inline uint64_t window_bits(const char* text, const Test& test) {
  const auto part = [&](size_t at) { return uint64_t{test(Block::at(text + at)).bits()} << at; };
  return part(0) | part(kBlockSize) | part(2 * kBlockSize) | part(3 * kBlockSize);
}

/// The first place from `at` with one of three characters; else the end.
inline size_t find_any(std::string_view text, size_t at, char a, char b, char c) {
  const auto is_wanted = [&](Block block) { return block.is(a) | block.is(b) | block.is(c); };
  for (; at + kWindowSize <= text.size(); at += kWindowSize) {
    if (const uint64_t found = window_bits(&text[at], is_wanted))
      return at + static_cast<size_t>(std::countr_zero(found));
  }
  while (at < text.size() && text[at] != a && text[at] != b && text[at] != c) ++at;
  return at;
}

inline uint64_t count_char(std::string_view text, char wanted) {
  constexpr int kWindowsPerSum = 63;  // Then no byte of the sums overflows.
  uint64_t count = 0;
  size_t at = 0;
  while (at + kWindowSize <= text.size()) {
    Block sums = Block::of(0);
    for (int round = 0; round < kWindowsPerSum && at + kWindowSize <= text.size(); ++round, at += kWindowSize) {
      const auto found = [&](size_t number) { return Block::at(&text[at + number * kBlockSize]).is(wanted); };
      sums = sums - found(0) - found(1) - found(2) - found(3);
    }
    std::array<uint8_t, kBlockSize> bytes{};
    sums.copy_to(bytes.data());
    for (const uint8_t byte : bytes) count += byte;
  }
  for (; at < text.size(); ++at) count += text[at] == wanted ? 1 : 0;
  return count;
}

}  // namespace kpk
