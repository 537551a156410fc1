#pragma once

#include "store/disk_store.hpp"

namespace kpk {

struct Evicted {
  uint64_t entries = 0;
  uint64_t bytes = 0;
};

enum class Sweep {
  /// Looks at about a thousand entries, and goes on to the next thousand only while they are over their share of
  /// the limits. So a large cache that is in order is never scanned.
  kSample,
  kAll,
};

/// Removes entries that were last used over `max_age` seconds ago. If the rest exceed `max_size`, it removes those
/// that save the least time for their size, until there is some room. Readers beside it just miss.
Evicted evict(DiskStore& store, uint64_t max_size, uint64_t max_age, Sweep sweep);

}  // namespace kpk
