#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "cache/entry.hpp"
#include "support/files.hpp"
#include "support/log.hpp"

namespace kpk {

struct StoreHealth {
  std::string directory;
  bool is_seed = false;
  uint64_t entries = 0;
  uint64_t bytes = 0;
  std::string problem;  ///< With its remedy, or empty.
};

/// A folder of entries, which any number of threads and processes may use at once.
class DiskStore {
 public:
  struct Options {
    std::string directory;
    bool read_only = false;
    bool trust_others = false;  ///< Use the folder even if other users can write it.
    Access access = Access::kPrivate;
  };

  DiskStore(Options options, Log log);

  /// A whole, checked entry. Any fault is a miss.
  std::optional<std::string> find(CacheKey key);

  /// Whether there is a file for `key`, without reading it.
  bool contains(CacheKey key);

  /// False if the folder is not trusted. Throws if the entry cannot be written.
  bool store(CacheKey key, std::string_view entry);

  /// Removes entries that were last used over `max_age` seconds ago. If the rest exceed `max_size`, it
  /// removes the least recently used until there is some room. Returns the bytes that are left.
  uint64_t prune(uint64_t max_size, uint64_t max_age);

  /// Looks at every entry's size, and changes nothing.
  StoreHealth health();

  std::string path_of(CacheKey key) const;

 private:
  enum class Trust { kUnknown, kTrusted, kRefused };

  /// False too while the folder does not exist.
  bool is_trusted();

  Options options_;
  std::string root_;
  Log log_;
  std::atomic<Trust> trust_ = Trust::kUnknown;
};

}  // namespace kpk
