#include "binary/fatbin.hpp"

#include <elf.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "binary/fatbin_layout.hpp"

namespace kpk {
namespace {

using fatbin_layout::ContainerHeader;
using fatbin_layout::EntryHeader;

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
  entry.whole = {head.data(), head.size() + entry.stored.size()};
  entry.size = header.padded_size;
  entry.kind = kind_of(header.kind);
  entry.kind_number = header.kind;
  entry.arch.number = header.arch;
  if ((header.flags & fatbin_layout::kSpecificFlag) != 0) entry.arch.suffix = Arch::Suffix::kSpecific;
  if ((header.flags & fatbin_layout::kFamilyFlag) != 0) entry.arch.suffix = Arch::Suffix::kFamily;
  if (entry.kind != FatbinEntry::Kind::kPtx && entry.kind != FatbinEntry::Kind::kSass) return entry;

  entry.source = slice(head, header.source_offset, header.source_size);
  if ((header.flags & (fatbin_layout::kLz4Flag | fatbin_layout::kZstdFlag)) != 0) {
    entry.encoding = (header.flags & fatbin_layout::kZstdFlag) != 0 ? Encoding::kZstd : Encoding::kLz4Block;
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
  const uint64_t flags =
      fatbin_layout::kLinux64Flags | fatbin_layout::flag_of(entry.arch.suffix) | fatbin_layout::flag_of(entry.encoding);
  const bool is_compressed = entry.encoding != Encoding::kRaw;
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
  return bytes.size() >= sizeof fatbin_layout::kMagic && read_at<uint32_t>(bytes, 0) == fatbin_layout::kMagic;
}

std::vector<std::string_view> split_fatbins(std::string_view bytes) {
  std::vector<std::string_view> fatbins;
  for (ByteReader in(bytes);;) {
    in.take(std::min(in.rest().find_first_not_of('\0'), in.rest().size()));
    if (in.rest().empty()) return fatbins;
    const auto header = read_at<ContainerHeader>(in.rest(), 0);
    if (header.magic != fatbin_layout::kMagic || header.version != 1 || header.header_size < sizeof header) {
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
  out.put<ContainerHeader>({fatbin_layout::kMagic, 1, sizeof(ContainerHeader), body.bytes().size()});
  out.raw(body.bytes());
  return out.take();
}

}  // namespace kpk
