// NVIDIA publishes only the container's header. The entry layout is what fatbinary 11.8 to 13.2 writes.
#pragma once

#include <cstdint>

#include "arch/arch.hpp"
#include "binary/compression.hpp"

namespace kpk::fatbin_layout {

constexpr uint32_t kMagic = 0xBA55ED50;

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
/// The width of pointers, debug information, the producer and the operating system.
constexpr uint64_t kOriginFlags = 0x7f;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kSpecificFlag = 0x100000;
constexpr uint64_t kFamilyFlag = 0x200000;
/// The options descriptor of a cubin's entry leads to a copy of its `.nv.compat` section.
constexpr uint64_t kCompatibilityFlag = 0x1000000;

constexpr uint64_t flag_of(Encoding encoding) {
  if (encoding == Encoding::kRaw) return 0;
  return encoding == Encoding::kZstd ? kZstdFlag : kLz4Flag;
}

constexpr uint64_t flag_of(Arch::Suffix suffix) {
  if (suffix == Arch::Suffix::kNone) return 0;
  return suffix == Arch::Suffix::kSpecific ? kSpecificFlag : kFamilyFlag;
}

}  // namespace kpk::fatbin_layout
