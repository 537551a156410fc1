#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace kpk {

/// Sixteen bytes of text, tested all at once. Comparing it gives another, with all bits set where that holds.
using Block = unsigned char __attribute__((vector_size(16)));
using Matches = signed char __attribute__((vector_size(16)));
constexpr size_t kBlockSize = sizeof(Block);

inline Block block_at(const char* text) {
  Block block;
  std::memcpy(&block, text, sizeof block);
  return block;
}

/// Bit i is set if byte i matched.
inline uint32_t bits_of(Matches matches) {
#ifdef __SSE2__
  return static_cast<uint32_t>(_mm_movemask_epi8(std::bit_cast<__m128i>(matches)));
#else
  uint64_t halves[2];
  std::memcpy(halves, &matches, sizeof halves);
  const auto gather = [](uint64_t half) {
    return static_cast<uint32_t>(((half & 0x8080808080808080) * 0x0002040810204081) >> 56);
  };
  return gather(halves[0]) | (gather(halves[1]) << 8);
#endif
}

constexpr size_t kWindowSize = 4 * kBlockSize;

/// Bit i is set if `test`, which takes a Block, matches byte i of the window at `text`.
template <class Test>
[[gnu::always_inline]] inline uint64_t window_bits(const char* text, const Test& test) {
  const auto part = [&](size_t at) { return uint64_t{bits_of(test(block_at(text + at)))} << at; };
  return part(0) | part(kBlockSize) | part(2 * kBlockSize) | part(3 * kBlockSize);
}

/// The first place from `at` with one of three characters; else the end.
inline size_t find_any(std::string_view text, size_t at, char a, char b, char c) {
  const auto is_wanted = [&](Block block) {
    const auto is = [&](char wanted) { return block == static_cast<unsigned char>(wanted); };
    return is(a) | is(b) | is(c);
  };
  for (; at + kWindowSize <= text.size(); at += kWindowSize) {
    if (const uint64_t found = window_bits(&text[at], is_wanted))
      return at + static_cast<size_t>(std::countr_zero(found));
  }
  while (at < text.size() && text[at] != a && text[at] != b && text[at] != c) ++at;
  return at;
}

inline uint64_t count_char(std::string_view text, char wanted) {
  uint64_t count = 0;
  size_t at = 0;
  while (at + kBlockSize <= text.size()) {
    Matches sums{};
    for (int round = 0; round < 100 && at + kBlockSize <= text.size(); ++round, at += kBlockSize)
      sums -= block_at(&text[at]) == static_cast<unsigned char>(wanted);
    for (size_t i = 0; i < kBlockSize; ++i) count += static_cast<unsigned char>(sums[i]);
  }
  for (; at < text.size(); ++at) count += text[at] == wanted ? 1 : 0;
  return count;
}

}  // namespace kpk
