#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "arch/arch.hpp"
#include "binary/compression.hpp"

namespace kpk {

// The sections in which nvcc puts fatbins: of finished modules, of pieces for a device link, and of their wrappers.
constexpr std::string_view kElfFatbins = ".nv_fatbin";
constexpr std::string_view kElfPieces = "__nv_relfatbin";
constexpr std::string_view kElfWrappers = ".nvFatBinSegment";
constexpr std::string_view kPeFatbins = ".nv_fatb";
constexpr std::string_view kPePieces = "__nv_rel";
constexpr std::string_view kPeWrappers = ".nvFatBi";

/// One image in a fatbin, still compressed. Its views point into the fatbin.
struct FatbinEntry {
  enum class Kind { kPtx, kSass, kLtoIr, kOther };

  Kind kind = Kind::kOther;
  Arch arch;
  uint32_t isa = 0;          ///< Of PTX: 100 * major + minor.
  std::string_view options;  ///< Of PTX: what nvcc would have given to ptxas.
  std::string_view source;   ///< The source's path, where nvcc recorded it.
  Encoding encoding = Encoding::kRaw;
  std::string_view stored;
  uint64_t size = 0;           ///< Once decoded.
  uint16_t kind_number = 0;    ///< As it is stored.
  std::string_view container;  ///< The whole fatbin.
  std::string_view whole;      ///< Its header, its image and its padding.
};

/// The images of one translation unit.
using Fatbin = std::vector<FatbinEntry>;

/// What a program registers with the CUDA runtime, as in fatbinary_section.h.
struct FatbinWrapper {
  static constexpr int32_t kMagic = 0x466243B1;
  static constexpr int32_t kPlain = 1;
  static constexpr int32_t kLinked = 2;

  int32_t magic = kMagic;
  int32_t version = kPlain;
  const void* fatbin = nullptr;
  /// After a device link: the fatbins that went into it, and then null. The program's constructors fill the list in.
  const void* const* pieces = nullptr;
};

bool looks_like_fatbin(std::string_view bytes);

/// The bytes of each of the fatbins that stand back to back, as in a `.nv_fatbin` section. It reads only their
/// first few bytes. Throws if they are damaged.
std::vector<std::string_view> split_fatbins(std::string_view bytes);

/// These throw if the bytes are damaged.
Fatbin read_fatbin(std::string_view bytes);
std::vector<Fatbin> read_fatbins(std::string_view bytes);

/// A fatbin whose length only its header tells, as the driver takes them.
std::string_view fatbin_at(const void* address);

/// A fatbin of PTX and SASS entries. Only PTX may be compressed.
std::string write_fatbin(const Fatbin& entries);

inline std::string wrap_cubin(std::string_view cubin, Arch arch) {
  return write_fatbin({{.kind = FatbinEntry::Kind::kSass, .arch = arch, .stored = cubin}});
}

}  // namespace kpk
