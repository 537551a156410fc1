// entry = magic[4] version:u32 key:u128 size:u64 encoding:u32 cost_ms:u32 payload checksum:u64
#include "store/entry.hpp"

#include <array>

#include "base/bytes.hpp"
#include "base/limits.hpp"
#include "binary/compression.hpp"

namespace kpk {
namespace {

constexpr std::array<char, 4> kMagic{'\x89', 'K', 'P', 'E'};
constexpr uint32_t kEntryVersion = 1;

// Somebody may be waiting, and at this level compressing costs under a hundredth of the compile.
constexpr int kEntryLevel = 3;

struct EntryHead {
  std::array<char, 4> magic;
  uint32_t version;
  Hash128 key;
  uint64_t size;
  Encoding encoding;
  uint32_t cost_ms;
};

constexpr size_t kChecksumSize = sizeof(uint64_t);

}  // namespace

CacheKey CacheKey::of(std::initializer_list<std::string_view> parts) {
  ByteWriter out;
  out.put<uint32_t>(kEntryVersion);
  for (const std::string_view part : parts) out.string(part);
  return {hash128(out.bytes())};
}

std::string encode_entry(CacheKey key, std::string_view contents, Seconds cost) {
  const auto cost_ms = static_cast<uint32_t>(cost.count() * 1000);
  ByteWriter out;
  out.put<EntryHead>({kMagic, kEntryVersion, key.hash, contents.size(), Encoding::kZstd, cost_ms});
  out.raw(zstd_compress(contents, kEntryLevel));
  out.put<uint64_t>(checksum(out.bytes()));
  std::string entry = out.take();
  entry.shrink_to_fit();
  return entry;
}

std::optional<std::string_view> entry_fault(std::string_view entry, CacheKey key) {
  if (entry.size() < sizeof(EntryHead) + kChecksumSize) return "it is too short";
  const size_t end = entry.size() - kChecksumSize;
  if (read_at<uint64_t>(entry, end) != checksum(entry.substr(0, end))) return "its checksum does not match";
  const auto header = read_at<EntryHead>(entry, 0);
  if (header.magic != kMagic || header.version != kEntryVersion || !is_known(header.encoding)) {
    return "it has another format";
  }
  if (header.key != key.hash) return "it belongs to another key";
  if (header.size > limits::kImageBytes) return "its size is absurd";
  return std::nullopt;
}

static_assert(sizeof(EntryHead) == kEntryHeadSize);

Seconds entry_cost(std::string_view head) { return std::chrono::milliseconds(read_at<EntryHead>(head, 0).cost_ms); }

CacheKey entry_key(std::string_view head) { return {read_at<EntryHead>(head, 0).key}; }

std::string decode_entry(std::string_view entry) {
  const auto header = read_at<EntryHead>(entry, 0);
  return decode(header.encoding, slice(entry, sizeof header, entry.size() - sizeof header - kChecksumSize),
                header.size);
}

}  // namespace kpk
