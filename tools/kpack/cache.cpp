#include "ops/cache.hpp"

#include "commands.hpp"
#include "output.hpp"
#include "store/eviction.hpp"

namespace kpk::tool {
namespace {

struct Outcome {
  Json json = Json::object();
  std::string text;
  bool failed = false;
};

std::string entries_text(uint64_t count) { return cat(count, count == 1 ? " entry" : " entries"); }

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
  for (const ops::DamagedEntry& file : ops::remove_damaged_entries(store)) {
    print_error(cat(file.path, " is damaged", file.is_removed ? ", and has been removed" : ", and cannot be removed"));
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
  for (const std::string& name : list_directory(store.state_folder())) {
    if (name.starts_with(kRememberedSourcesPrefix)) remove_file(join_path(store.state_folder(), name));
  }
  return outcome;
}

Outcome export_to(DiskStore& store, const std::string& path) {
  const ops::Exported exported = ops::export_entries(store, path);
  return {{{"exported", exported.entries}, {"skipped", exported.skipped}},
          cat("Exported ", entries_text(exported.entries), " to ", path,
              exported.skipped > 0 ? cat(", and skipped ", exported.skipped, " damaged") : "", '.')};
}

Outcome import_from(DiskStore& store, const std::string& path, const CacheOptions& options) {
  const uint64_t entries = ops::import_entries(store, path);
  if (const uint64_t bytes = store.health().bytes; bytes > options.max_size) {
    print_warning(cat("the cache now holds ", format_size(bytes), ", and will be cut to ",
                      format_size(options.max_size), ". Raise KPACK_CACHE_MAX_SIZE"));
  }
  return {{{"imported", entries}}, cat("Imported ", entries_text(entries), '.')};
}

Outcome act(const CacheCommand& command, DiskStore& store, const CacheOptions& options) {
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
      return export_to(store, command.file);
    case kImport:
      return import_from(store, command.file, options);
    case kStats:
      break;
  }
  return show_statistics(store, options);
}

}  // namespace

int run(const CacheCommand& command) {
  const Settings settings = user_settings();
  for (const std::string& warning : settings.warnings) print_warning(warning);
  if (settings.cache.directory.empty())
    fail(ErrorKind::kIo, "there is no cache, because ", kHomeVariable, " is not set. Set KPACK_CACHE_DIR.");
  DiskStore store(store_options(settings.cache), Log());
  if (store.is_refused()) fail(ErrorKind::kIo, settings.cache.directory, ": ", store.health().problem);

  Outcome outcome = act(command, store, settings.cache);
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
