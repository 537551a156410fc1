#pragma once

#include <atomic>

#include "base/log.hpp"
#include "os/files.hpp"
#include "store/entry.hpp"
#include "store/statistics.hpp"

namespace kpk {

/// In the state folder, the recordings of what each program has given to NVRTC.
constexpr std::string_view kRememberedSourcesPrefix = "sources-";

struct StoreHealth {
  std::string directory;
  bool is_seed = false;
  uint64_t entries = 0;
  uint64_t bytes = 0;
  std::string problem;  ///< With its remedy, or empty.
};

/// An entry, or why there is none.
struct Lookup {
  std::optional<std::string> entry;
  Miss miss = Miss::kAbsent;
};

/// Who else may write a cache that is to be used.
enum class Sharing { kNobody, kGroup, kEveryone };

struct EntryFile {
  std::string path;
  uint64_t size = 0;
  int64_t idle_seconds = 0;  ///< Since its last use.
};

/// A folder of entries, which any number of threads and processes may use at once.
class DiskStore {
 public:
  /// Keys are hashes, so each shard is a fair sample of the whole.
  static constexpr size_t kShards = 256;

  struct Options {
    std::string directory;
    bool read_only = false;
    Sharing sharing = Sharing::kNobody;
    Access access = Access::kPrivate;
  };
  DiskStore(Options options, Log log);

  const Options& options() const { return options_; }

  /// A whole, checked entry. Any fault is a miss.
  Lookup find(CacheKey key);
  /// Whether there is a file for `key`, without reading it.
  bool contains(CacheKey key);
  /// False if the folder is not trusted. Throws if the entry cannot be written.
  bool store(CacheKey key, std::string_view entry);

  /// Makes the store's folders and says whether they are trusted. Throws if they cannot be made.
  bool prepare();
  /// False too while the folder does not exist.
  bool is_trusted();
  bool is_refused() { return !is_trusted() && trust_ == Trust::kRefused; }

  /// In a writable store it clears away abandoned temporary files on the way. It touches and lists nothing that
  /// kpack did not make.
  std::vector<EntryFile> list(size_t shard);
  std::vector<EntryFile> list_all();
  StoreHealth health();

  /// The compilers that filled a seed. Adding throws if it cannot be written.
  std::vector<std::string> makers();
  void add_maker(const std::string& compiler);

  std::string path_of(CacheKey key) const;
  /// Where leases and statistics are.
  std::string state_folder() const { return root_ + "/state"; }
  std::string statistics_path() const { return state_folder() + "/statistics"; }

 private:
  enum class Trust { kUnknown, kTrusted, kRefused };

  Options options_;
  std::string root_;
  Log log_;
  std::atomic<Trust> trust_ = Trust::kUnknown;
};

}  // namespace kpk
