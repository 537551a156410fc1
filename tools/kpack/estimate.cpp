#include "estimate.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "arch/compatibility.hpp"
#include "binary/fatbin.hpp"
#include "compiler/ptxas_options.hpp"
#include "input.hpp"
#include "output.hpp"
#include "package/name_index.hpp"
#include "support/thread.hpp"

namespace kpk::tool {
namespace {

// The sample: units that are long enough to time and short enough not to notice.
constexpr double kSampleUnitSeconds = 0.15;
constexpr size_t kSampleSize = 3;

double predicted(const ptx::Unit& unit) { return predict_seconds(unit.instructions, unit.kernels.size()); }

struct Planned {
  Choice choice;
  std::shared_ptr<PtxSource> source;  ///< Null for a module that needs no compiler.
};

Cost cost_of(const Planned& module, const ptx::Unit& unit, double slowness, unsigned jobs) {
  if (!module.choice.image->needs_link()) return {1, slowness * predicted(unit), slowness * predicted(unit)};
  const double seconds = slowness * predict_link_seconds(unit.instructions);
  // The driver's compiler takes the pieces one after another.
  const size_t pieces = module.choice.route == Route::kPtx ? split_fatbins(module.source->read(0).view).size() : 1;
  return {1, seconds, seconds / static_cast<double>(std::min<size_t>(pieces, jobs))};
}

/// Measured over predicted time, or nothing if no unit can be compiled here.
std::optional<double> measure_slowness(const std::vector<Planned>& modules, const Device& device,
                                       WorkerProgram& program) {
  std::multimap<double, std::pair<const Planned*, size_t>> by_fitness;
  for (const Planned& module : modules) {
    if (module.choice.compiles() && module.choice.image->needs_link()) continue;
    for (size_t i = 0; module.choice.route == Route::kPtx && i < module.source->plan().unit_count(); ++i) {
      const double seconds = predicted(module.source->plan().units[i]);
      if (seconds < 4 * kSampleUnitSeconds)
        by_fitness.emplace(std::abs(seconds - kSampleUnitSeconds), std::pair(&module, i));
    }
  }
  Worker worker;
  double expected = 0;
  Seconds measured{};
  for (auto at = by_fitness.begin();
       at != by_fitness.end() && static_cast<size_t>(std::distance(by_fitness.begin(), at)) < kSampleSize; ++at) {
    const auto [module, unit] = at->second;
    const Image& image = *module->choice.image;
    const SharedBytes text = module->source->read(unit);
    Clock::time_point start;
    try {
      const CompileOptions options{compile_target(image.arch, device.arch), translate_ptxas_options(image.options)};
      worker.compile(nvptx_compiler(), program, {kEmptyModule, options});  // The worker's start is not measured.
      start = Clock::now();
      worker.compile(nvptx_compiler(), program, {text.view, options});
    } catch (const Error&) {
      continue;  // Finding those is the job of `kpack verify`.
    }
    measured += Clock::now() - start;
    expected += predicted(module->source->plan().units[unit]);
  }
  return expected > 0 ? std::optional(measured.count() / expected) : std::nullopt;
}

}  // namespace

void Cost::add(const Cost& other) {
  units += other.units;
  cpu_seconds += other.cpu_seconds;
  longest_seconds = std::max(longest_seconds, other.longest_seconds);
}

ColdStart estimate_cold_start(Engine& engine, const std::vector<Module>& modules, const Device& device,
                              const Profile& profile) {
  std::vector<Planned> planned(modules.size());
  std::vector<Module> named(modules.size());
  in_steps("scanning", modules.size(), scans_at_once(modules, engine.settings().budget), [&](size_t i) {
    planned[i].choice = choose_route(modules[i], device, engine.settings().rules);
    named[i].name = modules[i].name;
    if (!planned[i].choice.compiles()) return;
    planned[i].source = engine.source_for(*planned[i].choice.image);
    for (const ptx::Unit& unit :
         with_context(printable(modules[i].name), [&] { return planned[i].source->plan(); }).units) {
      named[i].kernels.insert(named[i].kernels.end(), unit.kernels.begin(), unit.kernels.end());
    }
  });

  const NameIndex kernels(named, NameIndex::Subject::kKernels);
  std::set<std::pair<size_t, std::string>> wanted;
  for (const Selector& line : profile) {
    for (const SymbolRef& kernel : kernels.match_line(line)) wanted.emplace(kernel.module, *kernel.name);
  }

  const std::optional<double> slowness = measure_slowness(planned, device, engine.producer().worker_program());
  ColdStart start{.by_module = std::vector<Cost>(modules.size()), .is_measured = slowness.has_value()};
  for (size_t i = 0; i < modules.size(); ++i) {
    for (size_t u = 0; planned[i].source && u < planned[i].source->plan().unit_count(); ++u) {
      const ptx::Unit& unit = planned[i].source->plan().units[u];
      const Cost cost = cost_of(planned[i], unit, slowness.value_or(1), engine.settings().budget.jobs);
      start.by_module[i].add(cost);
      const auto is_wanted = [&](const std::string& name) { return wanted.contains({i, name}); };
      if (std::ranges::any_of(unit.kernels, is_wanted)) start.profiled.add(cost);
    }
    start.all.add(start.by_module[i]);
  }
  return start;
}

}  // namespace kpk::tool
