#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "arch/arch.hpp"
#include "support/compression.hpp"

namespace kpk {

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
  uint64_t size = 0;  ///< Once decoded.
};

/// The images of one translation unit.
using Fatbin = std::vector<FatbinEntry>;

bool looks_like_fatbin(std::string_view bytes);

/// Reads fatbins that stand back to back, as in a `.nv_fatbin` section. Throws if they are damaged.
std::vector<Fatbin> read_fatbins(std::string_view bytes);

}  // namespace kpk
