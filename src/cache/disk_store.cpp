// DIRECTORY/v1/ab/ab...(32 hex digits).kpe, where an entry's modification time is that of its last use.
#include "cache/disk_store.hpp"

#include <algorithm>
#include <ctime>
#include <vector>

#include "support/compression.hpp"

namespace kpk {
namespace {

constexpr std::string_view kExtension = ".kpe";
constexpr size_t kKeyDigits = 32;
constexpr size_t kShardDigits = 2;

// A hit writes to the disk only if its last use is older than this.
constexpr int64_t kUseResolution = 60;
// No writer takes this long, so an older temporary file's was killed.
constexpr int64_t kAbandonedAfter = 3600;

constexpr std::string_view kUntrusted =
    "other users could put code in it. Make it private, or set KPACK_CACHE_SHARED=1 if you trust them";

int64_t age_of(const FileStatus& status) { return std::time(nullptr) - status.modified; }

bool is_hex(std::string_view name, size_t digits) {
  return name.size() == digits && std::ranges::all_of(name, is_hex_digit);
}

bool is_entry_name(std::string_view name) {
  return name.ends_with(kExtension) && is_hex(name.substr(0, name.size() - kExtension.size()), kKeyDigits);
}

struct EntryFile {
  std::string path;
  FileStatus status;
};

/// Clears away abandoned temporary files on the way, and touches nothing that kpack did not make.
std::vector<EntryFile> list_entries(const std::string& root) {
  std::vector<EntryFile> entries;
  for (const std::string& shard : list_directory(root)) {
    if (!is_hex(shard, kShardDigits)) continue;
    for (const std::string& name : list_directory(cat(root, '/', shard))) {
      std::string path = cat(root, '/', shard, '/', name);
      const auto status = file_status(path);
      if (!status || !status->is_regular) continue;
      if (is_temporary_name(name) && age_of(*status) > kAbandonedAfter) remove_file(path);
      if (is_entry_name(name)) entries.push_back({std::move(path), *status});
    }
  }
  return entries;
}

}  // namespace

DiskStore::DiskStore(Options options, Log log)
    : options_(std::move(options)), root_(options_.directory + "/v1"), log_(std::move(log)) {}

std::string DiskStore::path_of(CacheKey key) const {
  const std::string hex = key.hash.hex();
  return cat(root_, '/', hex.substr(0, kShardDigits), '/', hex, kExtension);
}

bool DiskStore::is_trusted() {
  if (options_.trust_others) return true;
  if (trust_ != Trust::kUnknown) return trust_ == Trust::kTrusted;
  for (const std::string& folder : {options_.directory, root_}) {
    const auto status = file_status(folder);
    if (!status) return false;
    // A seed is meant to be made by one user and read by another.
    if (!status->others_can_write && (options_.read_only || !status->has_foreign_owner)) continue;
    if (trust_.exchange(Trust::kRefused) != Trust::kRefused) {
      log_.warn("not using the cache in ", options_.directory, ", because ", kUntrusted);
    }
    return false;
  }
  trust_ = Trust::kTrusted;
  return true;
}

bool DiskStore::contains(CacheKey key) { return is_trusted() && file_status(path_of(key)); }

std::optional<std::string> DiskStore::find(CacheKey key) {
  if (!is_trusted()) return std::nullopt;
  const std::string path = path_of(key);
  const auto status = file_status(path);
  if (!status || !status->is_regular) return std::nullopt;
  try {
    std::string entry = read_file(path, kMaxDecodedSize);
    if (const auto fault = entry_fault(entry, key)) fail(ErrorKind::kFormat, path, " is damaged: ", *fault);
    if (!options_.read_only && age_of(*status) > kUseResolution) touch_file(path);
    return entry;
  } catch (...) {
    log_.warn("ignoring a cache entry: ", current_error().what());
    return std::nullopt;
  }
}

bool DiskStore::store(CacheKey key, std::string_view entry) {
  // Only what lies inside a shared folder is opened up, never a folder that had to be made for it.
  make_directories(options_.directory, options_.access == Access::kShared ? Access::kDefault : options_.access);
  if (!is_trusted() && trust_ != Trust::kRefused) make_directories(root_, options_.access);
  if (!is_trusted()) return false;
  const std::string path = path_of(key);
  make_directories(parent_path(path), options_.access);
  replace_file(path, entry, options_.access);
  return true;
}

StoreHealth DiskStore::health() {
  StoreHealth health{options_.directory, options_.read_only};
  for (const EntryFile& entry : list_entries(root_)) {
    ++health.entries;
    health.bytes += entry.status.size;
  }
  if (!is_trusted() && trust_ == Trust::kRefused) {
    health.problem = kUntrusted;
  } else if (options_.read_only && health.entries == 0) {
    health.problem = "it has no entries that this user can read. Fill it with 'kpack warm --seed'";
  } else if (!options_.read_only && !could_write_in(root_)) {
    health.problem = "it cannot be written. Set KPACK_CACHE_DIR to a writable folder";
  }
  return health;
}

uint64_t DiskStore::prune(uint64_t max_size, uint64_t max_age) {
  if (!is_trusted()) return 0;
  std::vector<EntryFile> entries = list_entries(root_);
  std::ranges::sort(entries, {}, [](const EntryFile& entry) { return entry.status.modified; });
  uint64_t total = 0;
  for (const EntryFile& entry : entries) total += entry.status.size;

  uint64_t goal = kUnlimited;
  for (const EntryFile& entry : entries) {
    const bool expired = static_cast<uint64_t>(std::max<int64_t>(age_of(entry.status), 0)) > max_age;
    // Stopping a tenth short of the limit saves a scan at each of the next stores.
    if (!expired && total > max_size) goal = max_size - max_size / 10;
    if (!expired && total <= goal) break;
    if (remove_file(entry.path)) total -= entry.status.size;
  }
  return total;
}

}  // namespace kpk
