#include <algorithm>

#include "base/limits.hpp"
#include "commands.hpp"
#include "loader/settings.hpp"
#include "os/open_log.hpp"
#include "output.hpp"
#include "store/eviction.hpp"
#include "store/export.hpp"

namespace kpk::tool {
namespace {

struct Outcome {
  Json json = Json::object();
  std::string text;
  bool failed = false;
};

std::string entries_text(uint64_t count) { return cat(count, count == 1 ? " entry" : " entries"); }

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

Outcome show_statistics(DiskStore& store, const CacheOptions& options) {
  const Statistics statistics = read_statistics(store.statistics_path());
  const Seconds saved = std::chrono::milliseconds(statistics.saved_ms);
  Outcome outcome{{{"max_bytes", options.max_size},
                   {"hits", statistics.hits},
                   {"seconds_saved", saved.count()},
                   {"failed_stores", statistics.failed_stores},
                   {"evictions", statistics.evictions}}};
  uint64_t misses = 0;
  std::vector<std::string> reasons;
  for (size_t i = 0; i < kMissNames.size(); ++i) {
    outcome.json["misses"][std::string(kMissNames[i])] = statistics.misses[i];
    misses += statistics.misses[i];
    if (statistics.misses[i] > 0) reasons.push_back(cat(statistics.misses[i], ' ', kMissNames[i]));
  }
  outcome.text = cat("Hits           ", statistics.hits, ", which saved ", format_duration(saved), " of compiling\n",
                     "Misses         ", misses, reasons.empty() ? "" : cat(" (", join(reasons, ", "), ')'), '\n',
                     "Failed stores  ", statistics.failed_stores, "\nEvictions      ", statistics.evictions);
  return outcome;
}

Outcome verify_entries(DiskStore& store) {
  Outcome outcome{{{"damaged", Json::array()}}};
  for (const EntryFile& file : store.list_all()) {
    if (read_sound(store, file) || !file_status(file.path)) continue;
    print_error(
        cat(file.path, " is damaged", remove_file(file.path) ? ", and has been removed" : ", and cannot be removed"));
    outcome.json["damaged"].push_back(file.path);
    outcome.failed = true;
  }
  outcome.text = outcome.failed ? cat("Found ", entries_text(outcome.json["damaged"].size()), " damaged.")
                                : "Every entry is sound.";
  return outcome;
}

Outcome removed(const Evicted& evicted) {
  return {{{"removed", evicted.entries}, {"removed_bytes", evicted.bytes}},
          cat("Removed ", entries_text(evicted.entries), ", ", format_size(evicted.bytes), '.')};
}

Outcome clear_entries(DiskStore& store) {
  Outcome outcome = removed(evict(store, 0, 0, Sweep::kAll));
  remove_file(store.statistics_path());
  return outcome;
}

Outcome export_entries(DiskStore& store, const std::string& path) {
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
  return {{{"exported", count}, {"skipped", files.size() - count}},
          cat("Exported ", entries_text(count), " to ", path,
              count < files.size() ? cat(", and skipped ", files.size() - count, " damaged") : "", '.')};
}

Outcome import_entries(DiskStore& store, const std::string& path, const CacheOptions& options, const Log& log) {
  const SharedBytes file = map_file(path);
  const std::vector<std::string_view> entries = with_context(path, [&] { return read_export(file.view); });
  for (const std::string_view entry : entries) store.store(entry_key(entry), entry);
  if (const uint64_t bytes = store.health().bytes; bytes > options.max_size) {
    log.warn("the cache now holds ", format_size(bytes), ", and will be cut to ", format_size(options.max_size),
             ". Raise KPACK_CACHE_MAX_SIZE");
  }
  return {{{"imported", entries.size()}}, cat("Imported ", entries_text(entries.size()), '.')};
}

Outcome act(const CacheCommand& command, DiskStore& store, const CacheOptions& options, const Log& log) {
  using enum CacheCommand::Action;
  switch (command.action) {
    case kVerify:
      return verify_entries(store);
    case kPrune:
      return removed(evict(store, command.max_size.empty() ? options.max_size : require_size(command.max_size),
                           command.max_age.empty() ? options.max_age : require_age(command.max_age), Sweep::kAll));
    case kClear:
      return clear_entries(store);
    case kExport:
      return export_entries(store, command.file);
    case kImport:
      return import_entries(store, command.file, options, log);
    case kStats:
      break;
  }
  return show_statistics(store, options);
}

}  // namespace

int run(const CacheCommand& command) {
  const Settings settings = read_settings(Settings::talkative());
  const Log log = open_log(settings.log_level);
  for (const std::string& warning : settings.warnings) log.warn(warning);
  if (settings.cache.directory.empty())
    fail(ErrorKind::kIo, "there is no cache, because ", kHomeVariable, " is not set. Set KPACK_CACHE_DIR.");
  DiskStore store(store_options(settings.cache), Log());
  if (store.is_refused()) fail(ErrorKind::kIo, settings.cache.directory, ": ", store.health().problem);

  Outcome outcome = act(command, store, settings.cache, log);
  const StoreHealth health = store.health();
  if (command.action == CacheCommand::Action::kClear && health.entries > 0) {
    print_error(cat(entries_text(health.entries), " could not be removed, or were added meanwhile"));
    outcome.failed = true;
  }
  Json json{{"directory", health.directory}, {"entries", health.entries}, {"bytes", health.bytes}};
  json.update(outcome.json);
  command.json ? print_json(json)
               : print(cat(outcome.text, '\n', health.directory, " holds ", entries_text(health.entries), ", ",
                           format_size(health.bytes), '.'));
  return outcome.failed ? kFailure : kSuccess;
}

}  // namespace kpk::tool
