#include "ops/estimate.hpp"

#include <algorithm>
#include <set>

#include "binary/fatbin.hpp"
#include "ops/input.hpp"
#include "os/thread.hpp"
#include "package/name_index.hpp"

namespace kpk::ops {
namespace {

double predicted(const ptx::Unit& unit) { return predict_seconds(unit.instructions, unit.kernels.size()); }

struct Planned {
  Choice choice;
  std::shared_ptr<PtxSource> source;  ///< Null for a module that needs no compiler.
};

Cost cost_of(const Planned& module, const ptx::Unit& unit, unsigned jobs) {
  const Image& image = *module.choice.image;
  if (!image.needs_link()) return {1, predicted(unit), predicted(unit)};
  const double seconds = predict_link_seconds(unit.instructions);
  size_t pieces = unit.slices.empty() ? split_fatbins(image.code.read_shared().view).size() : unit.slices.size();
  if (module.choice.route != Route::kPtx) pieces = 1;  // The driver's compiler takes them one after another.
  return {1, seconds, seconds / static_cast<double>(std::min<size_t>(pieces, jobs))};
}

}  // namespace

void Cost::add(const Cost& other) {
  units += other.units;
  cpu_seconds += other.cpu_seconds;
  longest_seconds = std::max(longest_seconds, other.longest_seconds);
}

ColdStart estimate_cold_start(Loader& loader, const std::vector<Module>& modules, const Device& device,
                              const Profile& profile, const Steps& steps) {
  std::vector<Planned> planned(modules.size());
  std::vector<Module> named(modules.size());
  steps.run("scanning", modules.size(), scans_at_once(modules, loader.settings().budget), [&](size_t i) {
    planned[i].choice = choose_route(modules[i], device, loader.settings().rules);
    named[i].name = modules[i].name;
    if (!planned[i].choice.compiles()) return;
    planned[i].source = loader.sources().source_for(*planned[i].choice.image);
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

  ColdStart start{.by_module = std::vector<Cost>(modules.size())};
  for (size_t i = 0; i < modules.size(); ++i) {
    for (size_t u = 0; planned[i].source && u < planned[i].source->plan().unit_count(); ++u) {
      const ptx::Unit& unit = planned[i].source->plan().units[u];
      const Cost cost = cost_of(planned[i], unit, loader.settings().budget.jobs);
      start.by_module[i].add(cost);
      const auto is_wanted = [&](const std::string& name) { return wanted.contains({i, name}); };
      if (std::ranges::none_of(unit.kernels, is_wanted)) continue;
      start.profiled.add(cost);
      start.profiled_modules.insert(i);
    }
    start.all.add(start.by_module[i]);
  }
  return start;
}

}  // namespace kpk::ops
