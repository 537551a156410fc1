#include "rewrite/fatbin_edit.hpp"

#include <elf.h>

#include "binary/elf.hpp"
#include "binary/fatbin_layout.hpp"

namespace kpk {
namespace {

using fatbin_layout::ContainerHeader;
using fatbin_layout::EntryHeader;

void pad_to_eight(std::string& bytes) { bytes.resize(round_up(bytes.size(), 8), '\0'); }

/// `extras` stand between the header and the image.
SharedBytes pack_entry(EntryHeader header, std::string_view extras, std::string_view image, Packing packing) {
  constexpr int kUsualLevel = 9;
  constexpr int kTightLevel = 19;
  std::string payload = packing.encoding == Encoding::kZstd
                            ? zstd_compress(image, packing.is_tight ? kTightLevel : kUsualLevel)
                            : lz4_compress(image);
  header.header_size = static_cast<uint32_t>(sizeof header + extras.size());
  header.compressed_size = static_cast<uint32_t>(payload.size());
  header.decoded_size = image.size();
  header.flags &= ~(fatbin_layout::kLz4Flag | fatbin_layout::kZstdFlag);
  header.flags |= fatbin_layout::flag_of(packing.encoding);
  pad_to_eight(payload);
  header.padded_size = payload.size();
  ByteWriter out;
  out.put<EntryHeader>(header);
  out.raw(extras);
  out.raw(payload);
  return SharedBytes::own(out.take());
}

}  // namespace

SharedBytes make_sass_entry(std::string_view cubin, Arch arch, const FatbinEntry& sibling, Packing packing) {
  constexpr uint32_t kFirstWithCompatibility = 100;
  const uint64_t origin = read_at<EntryHeader>(sibling.whole, 0).flags & fatbin_layout::kOriginFlags;
  EntryHeader header{.kind = 2,
                     .version = 0x0101,
                     .minor = read_at<uint8_t>(cubin, EI_ABIVERSION),
                     .major = 1,
                     .arch = arch.number,
                     .flags = origin | fatbin_layout::flag_of(arch.suffix)};
  std::string extras;
  if (!sibling.source.empty()) {
    header.source_offset = sizeof header;
    header.source_size = static_cast<uint32_t>(sibling.source.size());
    extras = cat(sibling.source, '\0');
    pad_to_eight(extras);
  }
  const ElfFile elf(cubin);
  if (const ElfFile::Section* const records = elf.find_section(".nv.compat");
      records != nullptr && arch.number >= kFirstWithCompatibility) {
    header.flags |= fatbin_layout::kCompatibilityFlag;
    header.options_descriptor = static_cast<uint32_t>(sizeof header + extras.size());
    ByteWriter descriptor;
    descriptor.count(header.options_descriptor + 2 * sizeof(uint32_t));
    descriptor.count(records->data.size());
    descriptor.put<char>(0);  // The end of the options, which are empty.
    descriptor.raw(records->data);
    extras += descriptor.bytes();
    pad_to_eight(extras);
  }
  return pack_entry(header, extras, cubin, packing);
}

std::optional<SharedBytes> repack_entry(const FatbinEntry& entry, Packing packing) {
  if (entry.kind != FatbinEntry::Kind::kPtx && entry.kind != FatbinEntry::Kind::kSass) return std::nullopt;
  const auto header = read_at<EntryHeader>(entry.whole, 0);
  try {
    return pack_entry(header, entry.whole.substr(sizeof header, header.header_size - sizeof header),
                      decode(entry.encoding, entry.stored, entry.size), packing);
  } catch (const Error&) {
    return std::nullopt;
  }
}

uint64_t fatbin_size(const std::vector<SharedBytes>& entries) {
  uint64_t size = sizeof(ContainerHeader);
  for (const SharedBytes& entry : entries) size += entry.view.size();
  return size;
}

Chunks join_entries(const std::vector<SharedBytes>& entries, uint64_t least_size) {
  const uint64_t size = std::max(fatbin_size(entries), least_size);
  Chunks fatbin;
  fatbin.append_value(
      ContainerHeader{fatbin_layout::kMagic, 1, sizeof(ContainerHeader), size - sizeof(ContainerHeader)});
  for (size_t i = 0; i + 1 < entries.size(); ++i) fatbin.append(entries[i]);
  auto last = read_at<EntryHeader>(entries.back().view, 0);
  last.padded_size += size - fatbin_size(entries);
  fatbin.append_value(last);
  fatbin.append({entries.back().view.substr(sizeof last), entries.back().owner});
  fatbin.pad_to(size);
  return fatbin;
}

Chunks pad_fatbin(const Chunks& fatbin, uint64_t size) {
  const SharedBytes whole = SharedBytes::own(fatbin.joined());
  std::vector<SharedBytes> entries;
  for (const FatbinEntry& entry : read_fatbin(whole.view)) entries.push_back({entry.whole, whole.owner});
  return join_entries(entries, size);
}

}  // namespace kpk
