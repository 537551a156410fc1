// What an administrator does with the local cache.
#pragma once

#include "store/disk_store.hpp"

namespace kpk::ops {

struct DamagedEntry {
  std::string path;
  bool is_removed = false;
};

/// Reads every entry, and removes the damaged ones if it can.
std::vector<DamagedEntry> remove_damaged_entries(DiskStore& store);

struct Exported {
  uint64_t entries = 0;
  uint64_t skipped = 0;  ///< As damaged.
};

/// Refuses to replace a file that is not an export.
Exported export_entries(DiskStore& store, const std::string& path);

/// Returns how many there were. Stores none unless the whole export is sound.
uint64_t import_entries(DiskStore& store, const std::string& path);

}  // namespace kpk::ops
