#include "ops/explain.hpp"

#include <algorithm>

#include "arch/catalogue.hpp"
#include "os/files.hpp"

namespace kpk::ops {

std::string Explanation::reason_for(const Verdict& verdict, size_t module) const {
  const ModuleVerdict& own = verdict.modules[module];
  if (own.kind == ModuleVerdict::Kind::kForOtherGpus) return "for other GPUs, and probably never loaded";
  return explain_choice(survey.contents.modules[module], verdict.gpu.device,
                        own.is_loaded_by_kpack ? rules : rules.with(Policy::kAuto, {}));
}

std::vector<std::string> Explanation::remarks_on(const Verdict& verdict, size_t module) const {
  const Device& device = verdict.gpu.device;
  const ModuleVerdict& own = verdict.modules[module];
  const Choice& choice = own.choice;
  const std::string name = printable(survey.contents.modules[module].name);
  std::vector<std::string> remarks;
  if (own.kind == ModuleVerdict::Kind::kNoImage || own.kind == ModuleVerdict::Kind::kNeedsKpack)
    remarks.push_back(
        explain_gap(survey, module, device, own.is_loaded_by_kpack ? rules : rules.with(Policy::kAuto, {})));
  if (const auto warning = old_ptx_warning(survey.contents.modules[module], device, choice))
    remarks.push_back(cat(name, ' ', *warning));
  if (choice.compiles() && choice.image->needs_link() && choice.image->version < kIsaOfCuda12) {
    remarks.push_back(cat(name, " is a device link for CUDA 11. A runtime that loads eagerly, as all ",
                          "before 11.7 do, may wait at a cold start for the code that its variables need"));
  }
  if (choice.compiles() && choice.image->version < kIsaOfCuda11 && survey.places[module].storage == Storage::kFatbin) {
    remarks.push_back(cat(name, " has the PTX of CUDA 10 or older. 'kpack run' cannot reach such a ",
                          "runtime, and leaves its modules to the driver"));
  }
  return remarks;
}

Profile profile_for(const std::vector<std::string>& named, const Survey& survey, Loader& loader) {
  survey.share_embedded_seeds(loader);
  if (!named.empty()) return read_profiles(named);
  return parse_profile(format_profile(loader.configured_profile()) + survey.contents.profile);
}

Explanation explain(const ExplainOptions& options, Settings settings, const Steps& steps) {
  // The cache is read, since what kpack finds there costs no compile, and never written.
  std::vector<std::string>& folders = settings.cache.seed_directories;
  if (is_directory(settings.cache.directory)) folders.push_back(settings.cache.directory);
  settings.cache.directory.clear();
  settings.cache_disabled = settings.cache_disabled || folders.empty();
  settings.remote = {};
  settings.profiles.clear();
  Loader loader(std::move(settings));
  const std::vector<Gpu> gpus = named_or_local_gpus(options.device, loader.settings().rules);
  Explanation explanation{.survey = survey_paths(options.paths, loader.log(), Follow::kLibrariesToo),
                          .rules = loader.settings().rules,
                          .jobs = loader.settings().budget.jobs};
  Survey& survey = explanation.survey;
  survey.note_toolkits(devices_of(gpus));
  const Profile profile = profile_for(options.profiles, survey, loader);
  explanation.has_profile = !profile.empty();

  Estimator estimator(loader, survey, profile,
                      options.is_long ? Estimator::Effort::kScanAll : Estimator::Effort::kSampleLarge, steps);
  for (const Gpu& gpu : gpus) explanation.verdicts.push_back(judge(survey, gpu, explanation.rules, loader, &estimator));
  const auto runs = [](const Verdict& verdict) { return verdict.kind == Outlook::Kind::kRunsAtOnce; };
  explanation.cure = find_cure(survey, explanation.verdicts,
                               std::ranges::all_of(explanation.verdicts, runs) ? Cured::kAllCompiles : Cured::kStalls,
                               explanation.rules);
  return explanation;
}

}  // namespace kpk::ops
