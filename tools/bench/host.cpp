// A warm-up of a whole package, beside what its parts allow. It needs no GPU, and takes minutes on few cores.

#include <algorithm>
#include <thread>

#include "bench.hpp"
#include "loader/package.hpp"
#include "package/format.hpp"
#include "support/files.hpp"

namespace kpk::bench {
namespace {

constexpr uint64_t kBudget = 2 * kGiB;

double mebibytes(std::string_view field) {
  const std::string status = read_file("/proc/self/status");
  const size_t at = status.find(field) + field.size();
  return static_cast<double>(parse_number(split(status.substr(at), " \t")[0]).value_or(0)) / 1024;
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void warm_all(benchmark::UserCounters& counters, const std::string& path) {
  const TemporaryDirectory cache;
  Settings settings = settings_with(cache.path());
  settings.budget.memory = kBudget;
  Package package(std::make_shared<Engine>(settings), read_package(SharedBytes::own(read_file(path))));
  release_free_memory();
  const double before = mebibytes("VmRSS:");
  const double cpu_before = cpu_seconds();
  const Selection all = package.select({.rest = Priority::kNeeded}, {kTarget});
  const auto warmup = package.warm_up(all);
  std::vector<double> forecasts;
  double peak = 0;
  while (!warmup->wait(Tracker::Goal::kDone, Clock::now() + std::chrono::milliseconds(50))) {
    const Progress progress = warmup->progress();
    if (progress.fraction >= 0.2 && forecasts.empty()) {
      forecasts = {progress.elapsed_seconds, progress.eta_seconds};
    }
    peak = std::max(peak, mebibytes("VmRSS:"));
  }
  const double wall = warmup->progress().elapsed_seconds;
  double longest = 0;
  for (const Warmup::Item& item : all.items) longest = std::max(longest, item.job->status()->seconds);
  counters["wall_s"] = wall;
  counters["ideal_s"] = std::max(longest, (cpu_seconds() - cpu_before) / settings.budget.jobs);
  counters["longest_s"] = longest;
  counters["eta_s"] = forecasts.empty() ? wall : forecasts[1];
  counters["left_s"] = forecasts.empty() ? wall : wall - forecasts[0];
  counters["budget_mib"] = static_cast<double>(kBudget) / kMiB;
  counters["peak_mib"] = peak - before;
  std::this_thread::sleep_for(std::chrono::seconds(2));  // Until the workers have left.
  counters["after_mib"] = mebibytes("VmRSS:") - before;

  std::vector<std::pair<size_t, CacheKey>> by_size;
  for (const Warmup::Item& item : all.items)
    by_size.emplace_back(item.job->entry()->size(), entry_key(*item.job->entry()));
  std::ranges::sort(by_size);
  constexpr size_t kHits = 100;
  Cache warm(settings.cache, Log());
  counters["hit_ms"] =
      milliseconds([&] {
        for (size_t i = 0; i < kHits; ++i)
          read_cubin(decode_entry(
              warm.find(by_size[(by_size.size() - std::min(kHits, by_size.size())) / 2 + i % by_size.size()].second)
                  .value()));
      }) /
      kHits;
}

/// From a look-up that does not wait to the start of its compile.
void jump_the_queue(benchmark::UserCounters& counters, const std::string& path) {
  const TemporaryDirectory cache;
  Package package(std::make_shared<Engine>(settings_with(cache.path())), read_package(map_file(path)));
  const Selection all = package.select({.rest = Priority::kBackground}, {kTarget});
  const auto warmup = package.warm_up(all);
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  Job& last = *all.items.back().job;
  counters["start_ms"] = milliseconds([&] {
    last.poll();
    Pool::Lock lock = Pool::get().lock();
    Pool::get().wait(lock, [&] { return last.status()->state >= UnitStatus::State::kCompiling; });
  });
}

}  // namespace

Settings settings_with(const std::string& cache) {
  Settings settings = read_settings();
  settings.cache = {cache};
  settings.remote = {};
  settings.rules = {Policy::kPtx, Compiler::kNvptx};
  return settings;
}

void add_host_benchmarks(const std::string& path) {
  add("queue", 5, [path](benchmark::UserCounters& counters) { jump_the_queue(counters, path); });
  add("whole", 1, [path](benchmark::UserCounters& counters) { warm_all(counters, path); });
}

}  // namespace kpk::bench
