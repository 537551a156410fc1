// Makes a fatbin of another's entries and of new ones.
#pragma once

#include <optional>

#include "binary/fatbin.hpp"
#include "rewrite/splice.hpp"

namespace kpk {

struct Packing {
  Encoding encoding = Encoding::kZstd;  ///< Or kLz4Block.
  bool is_tight = false;                ///< As small as can be, however long that takes.
};

/// An entry as fatbinary would write it for `cubin`. It has the source's name and the platform of `sibling`.
SharedBytes make_sass_entry(std::string_view cubin, Arch arch, const FatbinEntry& sibling, Packing packing);

/// The same image in another entry. Empty if it cannot be decoded.
std::optional<SharedBytes> repack_entry(const FatbinEntry& entry, Packing packing);

/// The size of a fatbin with these entries.
uint64_t fatbin_size(const std::vector<SharedBytes>& entries);

/// There must be an entry. If they take less than `least_size`, the last is padded: tools stop at a gap between
/// fatbins.
Chunks join_entries(const std::vector<SharedBytes>& entries, uint64_t least_size = 0);

/// The same for a fatbin that has been joined already.
Chunks pad_fatbin(const Chunks& fatbin, uint64_t size);

}  // namespace kpk
