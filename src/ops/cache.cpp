#include "ops/cache.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "store/export.hpp"

namespace kpk::ops {
namespace {

/// Empty if the file is damaged, cannot be read, or is under another entry's name.
std::optional<std::string> read_sound(DiskStore& store, const EntryFile& file) {
  try {
    std::string entry = read_file(file.path, limits::kImageBytes);
    const CacheKey key = entry_key(entry);
    if (entry_fault(entry, key) || store.path_of(key) != file.path) return std::nullopt;
    decode_entry(entry);
    return entry;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<DamagedEntry> remove_damaged_entries(DiskStore& store) {
  std::vector<DamagedEntry> damaged;
  for (const EntryFile& file : store.list_all()) {
    if (read_sound(store, file) || !file_status(file.path)) continue;
    damaged.push_back({file.path, remove_file(file.path)});
  }
  return damaged;
}

Exported export_entries(DiskStore& store, const std::string& path) {
  if (const auto status = file_status(path);
      status && (!status->is_regular || (status->size > 0 && !looks_like_export(read_start(path, 16))))) {
    fail(ErrorKind::kInvalidArgument, "cannot write ", path, ": that would replace something that is not an export");
  }
  std::vector<EntryFile> files = store.list_all();
  std::ranges::sort(files, {}, &EntryFile::path);
  // The export holds the code of every program that has used the cache, and must be no easier to read.
  FileReplacement output(file_to_replace(path),
                         store.options().access == Access::kPrivate ? Access::kPrivate : Access::kDefault);
  ExportWriter writer([&](std::string_view bytes) { output.write(bytes); });
  uint64_t count = 0;
  for (const EntryFile& file : files) {
    const std::optional<std::string> entry = read_sound(store, file);
    if (entry) writer.add(*entry);
    count += entry ? 1 : 0;
  }
  writer.finish();
  output.commit(Durability::kSynced);
  return {count, files.size() - count};
}

uint64_t import_entries(DiskStore& store, const std::string& path) {
  const SharedBytes file = map_file(path);
  const std::vector<std::string_view> entries = with_context(path, [&] { return read_export(file.view); });
  for (const std::string_view entry : entries) store.store(entry_key(entry), entry);
  return entries.size();
}

}  // namespace kpk::ops
