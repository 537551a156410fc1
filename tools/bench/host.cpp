// Warm-ups of a whole package, beside what their parts allow. They need no GPU, and take minutes on few cores.

#include <algorithm>
#include <span>
#include <thread>

#include "bench.hpp"
#include "loader/package.hpp"
#include "os/files.hpp"
#include "package/format.hpp"

namespace kpk::bench {
namespace {

constexpr std::chrono::milliseconds kSampleEvery{10};
constexpr std::chrono::seconds kUntilWorkersLeave{2};

/// Without mapped files, whose pages the system can take back at any time.
double resident_mib() {
  constexpr std::string_view kField = "RssAnon:";
  const std::string status = read_file("/proc/self/status");
  const std::string rest = status.substr(status.find(kField) + kField.size());
  return static_cast<double>(parse_number(split(rest, " \t")[0]).value_or(0)) / 1024;
}

/// From the look-up to checked bytes, for the hundred entries around the median size.
double milliseconds_a_hit(std::vector<Entry> entries, const CacheOptions& options) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return entry->size(); });
  const size_t count = std::min<size_t>(100, entries.size());
  Cache cache(options, Log());
  const double took = milliseconds([&] {
    for (const Entry& entry : std::span(entries).subspan((entries.size() - count) / 2, count)) {
      read_cubin(decode_entry(cache.find(entry_key(*entry)).value()));
    }
  });
  return took / static_cast<double>(count);
}

void warm_all(Counters& counters, const std::string& path) {
  const TemporaryDirectory cache;
  const Settings settings = settings_with(cache.path());
  Package package(std::make_shared<Loader>(settings), read_package(map_file(path)));
  const double before = resident_mib();
  const Clock::time_point start = Clock::now();
  const Selection all = package.select({.rest = Priority::kNeeded}, {kTarget});
  const auto warmup = package.warm_up(all);
  while (warmup->progress().fraction < 0.2) std::this_thread::sleep_for(kSampleEvery);
  counters["eta_s"] = warmup->progress().eta_seconds;
  counters["left_s"] = milliseconds([&] { warmup->wait(Goal::kDone); }) / 1000;
  counters["wall_s"] = Seconds(Clock::now() - start).count();
  warmup->throw_errors(Goal::kDone);

  // Only the time inside the compiler counts towards the ideal.
  Seconds sum{};
  Seconds longest{};
  for (const Entry& entry : warmup->entries()) {
    sum += entry_cost(*entry);
    longest = std::max(longest, entry_cost(*entry));
  }
  counters["ideal_s"] = std::max(longest, sum / settings.budget.jobs).count();
  counters["longest_s"] = longest.count();
  counters["workers"] = settings.budget.jobs;
  std::this_thread::sleep_for(kUntilWorkersLeave);
  counters["after_mib"] = resident_mib() - before;
  counters["hit_ms"] = milliseconds_a_hit(warmup->entries(), settings.cache);
}

/// With a budget that holds the workers back, whatever the machine.
void warm_in_budget(Counters& counters, const std::string& path) {
  const TemporaryDirectory cache;
  Settings settings = settings_with(cache.path());
  settings.budget = {.jobs = 16, .memory = kGiB};
  Package package(std::make_shared<Loader>(settings), read_package(map_file(path)));
  const double before = resident_mib();
  double peak = before;
  {
    const auto warmup = package.warm_up(package.select({.rest = Priority::kNeeded}, {kTarget}));
    while (!warmup->wait(Goal::kDone, Clock::now() + kSampleEvery)) peak = std::max(peak, resident_mib());
    warmup->throw_errors(Goal::kDone);
  }
  std::this_thread::sleep_for(kUntilWorkersLeave);
  counters["budget_mib"] = static_cast<double>(settings.budget.memory) / kMiB;
  counters["peak_mib"] = peak - before;
  counters["after_mib"] = resident_mib() - before;
}

/// From a look-up that does not wait to the start of its compile.
void jump_the_queue(Counters& counters, const std::string& path) {
  const TemporaryDirectory cache;
  Package package(std::make_shared<Loader>(settings_with(cache.path())), read_package(map_file(path)));
  const Selection all = package.select({.rest = Priority::kBackground}, {kTarget});
  const auto warmup = package.warm_up(all);
  while (warmup->progress().compiling_count == 0) std::this_thread::sleep_for(kSampleEvery);
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const Clock::time_point start = Clock::now();
  const auto note_start = [&] { counters["start_ms"] = 1000 * Seconds(Clock::now() - start).count(); };
  package.loader().engine().request(all.orders.back().recipe, Priority::kDemand, Intent::kPoll).wait({}, note_start);
}

}  // namespace

Settings settings_with(const std::string& cache) {
  Settings settings = read_settings();
  settings.cache = {cache};
  settings.remote = {};
  settings.rules = {Policy::kPtx, CompilerKind::kNvptx};
  return settings;
}

void add_host_benchmarks(const std::string& path) {
  add("queue", 5, [path](Counters& counters) { jump_the_queue(counters, path); });
  add("whole_time", 1, [path](Counters& counters) { warm_all(counters, path); });
  add("whole_memory", 1, [path](Counters& counters) { warm_in_budget(counters, path); });
}

}  // namespace kpk::bench
