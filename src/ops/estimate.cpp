#include "ops/estimate.hpp"

#include <algorithm>
#include <set>

#include "binary/fatbin.hpp"

namespace kpk::ops {
namespace {

// In bytes of PTX, of which a core decodes and scans about 300 million a second.
constexpr uint64_t kMostScannedInAll = uint64_t{768} << 20;
constexpr uint64_t kSampleOfFile = uint64_t{24} << 20;

Cost cost_of_unit(const Choice& choice, const ptx::Unit& unit, unsigned jobs) {
  const Image& image = *choice.image;
  if (!image.needs_link()) {
    const double seconds = predict_seconds(unit.instructions, unit.kernels.size());
    return {1, seconds, seconds};
  }
  const double seconds = predict_link_seconds(unit.instructions);
  size_t pieces = unit.slices.empty() ? split_fatbins(image.code.read_shared().view).size() : unit.slices.size();
  if (choice.route != Route::kPtx) pieces = 1;  // The driver's compiler takes them one after another.
  return {1, seconds, seconds / static_cast<double>(std::min<size_t>(pieces, jobs))};
}

uint64_t ptx_bytes(const Estimator::Subject& subject) {
  return subject.choice.compiles() ? subject.choice.image->code.size : 0;
}

/// Gives the modules of a file that were not scanned the cost for each byte of those that were.
void extrapolate(const Survey::File& file, const std::vector<Estimator::Subject>& subjects,
                 const std::vector<bool>& is_scanned, std::vector<ModuleCost>& costs) {
  Cost sample;
  double bytes = 0;
  for (size_t i = file.first_module; i < file.first_module + file.module_count; ++i) {
    if (!is_scanned[i] || subjects[i].choice.image->needs_link()) continue;
    sample.add(costs[i].all);
    bytes += static_cast<double>(ptx_bytes(subjects[i]));
  }
  for (size_t i = file.first_module; i < file.first_module + file.module_count; ++i) {
    if (is_scanned[i] || ptx_bytes(subjects[i]) == 0) continue;
    const double share = static_cast<double>(ptx_bytes(subjects[i])) / bytes;
    const double seconds = share * sample.cpu_seconds;
    const auto units = static_cast<uint64_t>(share * static_cast<double>(sample.units));
    costs[i].all =
        costs[i].uncached = {std::max<uint64_t>(units, 1), seconds, std::min(seconds, sample.longest_seconds)};
  }
}

}  // namespace

void Cost::add(const Cost& other) {
  units += other.units;
  cpu_seconds += other.cpu_seconds;
  longest_seconds = std::max(longest_seconds, other.longest_seconds);
}

Estimator::Estimator(Loader& loader, const Survey& survey, Profile profile, Effort effort, const Steps& steps)
    : loader_(loader),
      survey_(survey),
      profile_(std::move(profile)),
      effort_(effort),
      steps_(steps),
      workspace_(loader.engine(), loader.sources(), loader.settings().rules) {}

std::vector<size_t> Estimator::modules_to_scan(const std::vector<Subject>& subjects) const {
  uint64_t total = 0;
  for (const Subject& subject : subjects) total += ptx_bytes(subject);
  const bool takes_all = effort_ == Effort::kScanAll || !profile_.lines().empty() || total <= kMostScannedInAll;
  std::vector<size_t> chosen;
  for (const Survey::File& file : survey_.files) {
    std::vector<size_t> candidates;
    for (size_t i = file.first_module; i < file.first_module + file.module_count; ++i) {
      if (!subjects[i].choice.compiles()) continue;
      (takes_all || subjects[i].may_be_cached || subjects[i].choice.image->needs_link() ? chosen : candidates)
          .push_back(i);
    }
    // The sample takes modules of every size, at even steps, apart from those that would be all of it.
    std::ranges::stable_sort(candidates, {}, [&](size_t i) { return ptx_bytes(subjects[i]); });
    while (candidates.size() > 1 && ptx_bytes(subjects[candidates.back()]) > kSampleOfFile) candidates.pop_back();
    uint64_t bytes = 0;
    for (const size_t i : candidates) bytes += ptx_bytes(subjects[i]);
    const size_t step = bytes / kSampleOfFile + 1;
    for (size_t at = std::min(step, candidates.size()) / 2; at < candidates.size(); at += step)
      chosen.push_back(candidates[at]);
  }
  return chosen;
}

ModuleCost Estimator::cost_of(size_t module, const Device& device, const Subject& subject,
                              const std::shared_ptr<PtxSource>& source) const {
  const Module& own = survey_.contents.modules[module];
  const ptx::Plan& plan = *with_context(printable(own.name), [&] { return &source->plan(); });
  std::optional<RoutedModule> routed;
  if (subject.may_be_cached && (subject.choice.route == Route::kPtx || has_gpu(device.arch)))
    routed.emplace(workspace_, own, std::vector{device}, RouteSpec{subject.choice}, RoutedModule::Purpose::kUse,
                   source);
  const bool has_profile = !profile_.lines().empty();
  std::vector<std::string> kernels;
  for (const ptx::Unit& unit : plan.units) kernels.insert(kernels.end(), unit.kernels.begin(), unit.kernels.end());
  std::set<std::string> wanted;
  for (LineIndex::Match& match : profile_.match(kernels)) wanted.insert(std::move(match.kernel));

  ModuleCost costs;
  const size_t unit_count = plan.unit_count();
  for (size_t i = 0; i < unit_count; ++i) {
    const Cost cost = cost_of_unit(subject.choice, plan.units[i], loader_.settings().budget.jobs);
    const bool is_wanted =
        std::ranges::any_of(plan.units[i].kernels, [&](const std::string& name) { return wanted.contains(name); });
    costs.all.add(cost);
    if (is_wanted) costs.profiled.add(cost);
    if (has_profile && !is_wanted) continue;
    if (!routed || !loader_.engine().has_code(*routed->recipes(i)[0], Engine::Check::kExists)) costs.uncached.add(cost);
  }
  return costs;
}

ColdStart Estimator::cold_start(const Device& device, const std::vector<Subject>& subjects) {
  const std::vector<size_t> scanned = modules_to_scan(subjects);
  std::vector<bool> is_scanned(subjects.size());
  std::vector<std::shared_ptr<PtxSource>*> sources;
  for (const size_t i : scanned) {
    is_scanned[i] = true;
    sources.push_back(&sources_[subjects[i].choice.image]);
  }
  ColdStart start{.modules = std::vector<ModuleCost>(subjects.size())};
  steps_.run("scanning", scanned.size(), scans_at_once(survey_.contents.modules, loader_.settings().budget),
             [&](size_t at) {
               const size_t i = scanned[at];
               if (!*sources[at]) *sources[at] = loader_.sources().source_for(*subjects[i].choice.image);
               start.modules[i] = cost_of(i, device, subjects[i], *sources[at]);
             });
  for (const Survey::File& file : survey_.files) extrapolate(file, subjects, is_scanned, start.modules);
  for (const ModuleCost& module : start.modules) {
    start.all.add(module.all);
    start.profiled.add(module.profiled);
  }
  return start;
}

}  // namespace kpk::ops
