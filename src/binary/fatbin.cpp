// NVIDIA publishes only the container's header. The entry layout is what fatbinary 11.8 to 13.2 writes.
#include "binary/fatbin.hpp"

#include <elf.h>

#include <algorithm>

#include "support/bytes.hpp"

namespace kpk {
namespace {

constexpr uint32_t kFatbinMagic = 0xBA55ED50;

struct ContainerHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t entries_size;
};

/// Offsets count from the start of the entry.
struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t options_descriptor;  // Where an offset and a length stand, or 0.
  uint16_t minor;
  uint16_t major;
  uint32_t arch;
  uint32_t source_offset;
  uint32_t source_size;
  uint64_t flags;
  uint64_t reserved;
  uint64_t decoded_size;
};
static_assert(sizeof(EntryHeader) == 64);

constexpr uint64_t kLinux64Flags = 0x11;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kSpecificFlag = 0x100000;
constexpr uint64_t kFamilyFlag = 0x200000;

FatbinEntry::Kind kind_of(uint16_t number) {
  if (number == 1) return FatbinEntry::Kind::kPtx;
  if (number == 2) return FatbinEntry::Kind::kSass;
  return number == 8 ? FatbinEntry::Kind::kLtoIr : FatbinEntry::Kind::kOther;
}

FatbinEntry read_entry(ByteReader& in) {
  const auto header = read_at<EntryHeader>(in.rest(), 0);
  if (header.header_size < sizeof header) fail(ErrorKind::kFormat, "a fatbin entry's header is damaged");
  const std::string_view head = in.take(header.header_size);

  FatbinEntry entry;
  entry.stored = in.take(header.padded_size);
  entry.size = header.padded_size;
  entry.kind = kind_of(header.kind);
  entry.kind_number = header.kind;
  entry.arch.number = header.arch;
  if ((header.flags & kSpecificFlag) != 0) entry.arch.suffix = Arch::Suffix::kSpecific;
  if ((header.flags & kFamilyFlag) != 0) entry.arch.suffix = Arch::Suffix::kFamily;
  if (entry.kind != FatbinEntry::Kind::kPtx && entry.kind != FatbinEntry::Kind::kSass) return entry;

  entry.source = slice(head, header.source_offset, header.source_size);
  if ((header.flags & (kLz4Flag | kZstdFlag)) != 0) {
    entry.encoding = (header.flags & kZstdFlag) != 0 ? Encoding::kZstd : Encoding::kLz4Block;
    entry.stored = slice(entry.stored, 0, header.compressed_size);
    entry.size = header.decoded_size;
  }
  // In a cubin's entry the descriptor points at binary records instead.
  if (entry.kind == FatbinEntry::Kind::kPtx) {
    entry.isa = header.major * 100U + header.minor;
    if (header.options_descriptor != 0) {
      const auto offset = read_at<uint32_t>(head, header.options_descriptor);
      const auto size = read_at<uint32_t>(head, uint64_t{header.options_descriptor} + 4);
      entry.options = c_string_at(slice(head, offset, size), 0);
    }
  }
  return entry;
}

/// With at least one NUL after it.
std::string padded(std::string_view bytes) { return cat(bytes, std::string(8 - bytes.size() % 8, '\0')); }

void write_entry(const FatbinEntry& entry, ByteWriter& out) {
  const bool is_ptx = entry.kind == FatbinEntry::Kind::kPtx;
  ByteWriter options;
  if (is_ptx) {
    options.put<uint32_t>(sizeof(EntryHeader) + 2 * sizeof(uint32_t));
    options.count(entry.options.size());
    options.raw(padded(entry.options));
  }
  const std::string payload = padded(entry.stored);
  // A cubin's entry repeats the version of its ELF ABI.
  const uint32_t version = is_ptx ? entry.isa : 100 + read_at<uint8_t>(entry.stored, EI_ABIVERSION);
  uint64_t flags = kLinux64Flags;
  if (entry.arch.suffix == Arch::Suffix::kSpecific) flags |= kSpecificFlag;
  if (entry.arch.suffix == Arch::Suffix::kFamily) flags |= kFamilyFlag;
  const bool is_compressed = entry.encoding != Encoding::kRaw;
  if (is_compressed) flags |= entry.encoding == Encoding::kZstd ? kZstdFlag : kLz4Flag;
  out.put<EntryHeader>({.kind = static_cast<uint16_t>(is_ptx ? 1 : 2),
                        .version = 0x0101,
                        .header_size = static_cast<uint32_t>(sizeof(EntryHeader) + options.bytes().size()),
                        .padded_size = payload.size(),
                        .compressed_size = static_cast<uint32_t>(is_compressed ? entry.stored.size() : 0),
                        .options_descriptor = static_cast<uint32_t>(is_ptx ? sizeof(EntryHeader) : 0),
                        .minor = static_cast<uint16_t>(version % 100),
                        .major = static_cast<uint16_t>(version / 100),
                        .arch = entry.arch.number,
                        .flags = flags,
                        .decoded_size = is_compressed ? entry.size : 0});
  out.raw(options.bytes());
  out.raw(payload);
}

}  // namespace

bool looks_like_fatbin(std::string_view bytes) {
  return bytes.size() >= sizeof kFatbinMagic && read_at<uint32_t>(bytes, 0) == kFatbinMagic;
}

std::vector<std::string_view> split_fatbins(std::string_view bytes) {
  std::vector<std::string_view> fatbins;
  for (ByteReader in(bytes);;) {
    in.take(std::min(in.rest().find_first_not_of('\0'), in.rest().size()));
    if (in.rest().empty()) return fatbins;
    const auto header = read_at<ContainerHeader>(in.rest(), 0);
    if (header.magic != kFatbinMagic || header.version != 1 || header.header_size < sizeof header) {
      fail(ErrorKind::kFormat, "the fatbin at offset ", bytes.size() - in.rest().size(),
           " is damaged, or of a kind that kpack does not know");
    }
    limits::check(fatbins.size() + 1, limits::kModules, "or more modules");
    const std::string_view head = in.take(header.header_size);
    fatbins.emplace_back(head.data(), head.size() + in.take(header.entries_size).size());
  }
}

Fatbin read_fatbin(std::string_view bytes) {
  const auto header = read_at<ContainerHeader>(bytes, 0);
  if (header.version != 1) fail(ErrorKind::kFormat, "the fatbin is of a kind that kpack does not know");
  Fatbin fatbin;
  for (ByteReader in(slice(bytes, header.header_size, header.entries_size)); !in.rest().empty();) {
    fatbin.emplace_back(read_entry(in)).container = bytes.substr(0, header.header_size + header.entries_size);
    limits::check(fatbin.size(), limits::kImagesInModule, "or more images in a module");
  }
  return fatbin;
}

std::vector<Fatbin> read_fatbins(std::string_view bytes) {
  std::vector<Fatbin> fatbins;
  for (const std::string_view fatbin : split_fatbins(bytes)) fatbins.push_back(read_fatbin(fatbin));
  return fatbins;
}

std::string_view fatbin_at(const void* address) {
  const auto* const start = static_cast<const char*>(address);
  const auto header = read_at<ContainerHeader>({start, sizeof(ContainerHeader)}, 0);
  return {start, header.header_size + header.entries_size};
}

std::string write_fatbin(const Fatbin& entries) {
  ByteWriter body;
  for (const FatbinEntry& entry : entries) write_entry(entry, body);
  ByteWriter out;
  out.put<ContainerHeader>({kFatbinMagic, 1, sizeof(ContainerHeader), body.bytes().size()});
  out.raw(body.bytes());
  return out.take();
}

}  // namespace kpk
