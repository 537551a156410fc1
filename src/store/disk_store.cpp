// DIRECTORY/v1/ab/ab...(32 hex digits).kpe, where an entry's modification time is that of its last use.
#include "store/disk_store.hpp"

#include <algorithm>
#include <ctime>
#include <vector>

#include "base/limits.hpp"
#include "binary/compression.hpp"

namespace kpk {
namespace {

constexpr std::string_view kExtension = ".kpe";
constexpr std::string_view kMakerPrefix = "made-by-";
constexpr size_t kKeyDigits = 32;
constexpr size_t kShardDigits = 2;

// A hit writes to the disk only if its last use is older than this.
constexpr int64_t kUseResolution = 60;
// No writer takes this long, so an older temporary file's was killed.
constexpr int64_t kAbandonedAfter = 3600;

constexpr std::string_view kUntrusted =
    "other users could put code in it. Make it private, or if you trust them set KPACK_CACHE_SHARED=1, or =group for "
    "its group alone";

int64_t age_of(const FileStatus& status) { return std::time(nullptr) - status.modified; }

bool is_hex(std::string_view name, size_t digits) {
  return name.size() == digits && std::ranges::all_of(name, is_hex_digit);
}

bool is_entry_name(std::string_view name) {
  return name.ends_with(kExtension) && is_hex(name.substr(0, name.size() - kExtension.size()), kKeyDigits);
}

}  // namespace

DiskStore::DiskStore(Options options, Log log)
    : options_(std::move(options)), root_(options_.directory + "/v1"), log_(std::move(log)) {}

std::string DiskStore::path_of(CacheKey key) const {
  const std::string hex = key.hash.hex();
  return cat(root_, '/', hex.substr(0, kShardDigits), '/', hex, kExtension);
}

bool DiskStore::is_trusted() {
  if (options_.sharing == Sharing::kEveryone) return true;
  if (trust_ != Trust::kUnknown) return trust_ == Trust::kTrusted;
  for (const std::string& folder : {options_.directory, root_}) {
    const auto status = file_status(folder);
    if (!status) return false;
    if (options_.sharing == Sharing::kGroup && !status->everyone_can_write) continue;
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

Lookup DiskStore::find(CacheKey key) {
  if (!is_trusted()) return {.miss = trust_ == Trust::kRefused ? Miss::kUntrusted : Miss::kAbsent};
  const std::string path = path_of(key);
  const auto status = file_status(path);
  if (!status || !status->is_regular) return {};
  try {
    std::string entry = status->size <= limits::kImageBytes ? read_file(path, limits::kImageBytes) : std::string();
    if (const auto fault = entry_fault(entry, key)) {
      log_.warn("ignoring a cache entry: ", path,
                " is damaged: ", status->size > limits::kImageBytes ? "its size is absurd" : *fault);
      return {.miss = Miss::kDamaged};
    }
    if (!options_.read_only && age_of(*status) > kUseResolution) touch_file(path);
    return {std::move(entry)};
  } catch (...) {
    const Error error = current_error();
    if (!file_status(path)) return {};  // It has just been evicted.
    log_.warn("ignoring a cache entry: ", error.what());
    return {.miss = Miss::kUnreadable};
  }
}

bool DiskStore::prepare() {
  // Only what lies inside a shared folder is opened up, never a folder that had to be made for it.
  const bool is_opened_up = options_.access == Access::kShared || options_.access == Access::kGroup;
  make_directories(options_.directory, is_opened_up ? Access::kDefault : options_.access);
  if (!is_trusted() && trust_ != Trust::kRefused) make_directories(root_, options_.access);
  return is_trusted();
}

bool DiskStore::store(CacheKey key, std::string_view entry) {
  if (!prepare()) return false;
  const std::string path = path_of(key);
  make_directories(parent_path(path), options_.access);
  replace_file(path, entry, options_.access);
  return true;
}

std::vector<EntryFile> DiskStore::list(size_t shard) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const std::string folder = cat(root_, '/', kDigits[shard / 16], kDigits[shard % 16]);
  std::vector<EntryFile> entries;
  for (const std::string& name : list_directory(folder)) {
    std::string path = cat(folder, '/', name);
    const auto status = file_status(path);
    if (!status || !status->is_regular) continue;
    if (!options_.read_only && is_temporary_name(name) && age_of(*status) > kAbandonedAfter) remove_file(path);
    if (is_entry_name(name)) entries.push_back({std::move(path), status->size, std::max<int64_t>(age_of(*status), 0)});
  }
  return entries;
}

std::vector<EntryFile> DiskStore::list_all() {
  std::vector<EntryFile> entries;
  for (size_t shard = 0; shard < kShards; ++shard) std::ranges::move(list(shard), std::back_inserter(entries));
  return entries;
}

std::vector<std::string> DiskStore::makers() {
  std::vector<std::string> compilers;
  for (const std::string& name : list_directory(root_)) {
    try {
      if (name.starts_with(kMakerPrefix)) compilers.emplace_back(trim(read_start(cat(root_, '/', name), 1024)));
    } catch (const Error& error) {
      log_.debug(error.what());
    }
  }
  return compilers;
}

void DiskStore::add_maker(const std::string& compiler) {
  const std::string path = cat(root_, '/', kMakerPrefix, hash128(compiler).hex());
  if (!file_status(path) && prepare()) replace_file(path, compiler + '\n', options_.access);
}

StoreHealth DiskStore::health() {
  StoreHealth health{options_.directory, options_.read_only};
  for (const EntryFile& entry : list_all()) {
    ++health.entries;
    health.bytes += entry.size;
  }
  if (is_refused()) {
    health.problem = kUntrusted;
  } else if (options_.read_only && health.entries == 0) {
    health.problem = "it has no entries that this user can read. Fill it with 'kpack warm --seed'";
  } else if (!options_.read_only && !could_write_in(root_)) {
    health.problem = "it cannot be written. Set KPACK_CACHE_DIR to a writable folder";
  }
  return health;
}

}  // namespace kpk
