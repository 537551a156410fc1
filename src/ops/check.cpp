#include "ops/check.hpp"

#include <algorithm>

#include "ops/explain.hpp"

namespace kpk::ops {
namespace {

/// Why the module counts as a gap on the GPU, or nothing.
std::optional<std::string> gap_of(const Survey& survey, size_t index, const Verdict& verdict, bool requires_sass,
                                  const Rules& machines) {
  using enum ModuleVerdict::Kind;
  const Device& device = verdict.gpu.device;
  const ModuleVerdict& module = verdict.modules[index];
  if (const auto& reason = verdict.libraries[survey.places[index].file].wrong_host)
    return verdict.gpu.is_implied ? std::nullopt : std::optional(*reason + ".\nUse its build for aarch64.");
  if (module.kind == kNoImage || module.kind == kNeedsKpack)
    return explain_gap(survey, index, device, module.is_loaded_by_kpack ? Rules() : machines);
  if (module.kind == kOpaque) {
    return cat(printable(survey.label_of(index)), " holds ", describe_unreadable(*module.choice.image),
               ", so kpack cannot tell whether it runs on ", device.describe(),
               ".\nTry it on that GPU, or build it with only SASS and PTX.");
  }
  if (module.kind != kCompiled || !requires_sass) return std::nullopt;
  return cat(
      printable(survey.label_of(index)), " has no SASS for ", device.describe(), ", and would be compiled from ",
      module.choice.image->name(), '.',
      is_fatbin(survey.places[index].storage) ? "" : cat("\nAdd ", device.arch.sm_name(), " to its architectures."));
}

}  // namespace

CheckResult check(const CheckOptions& options, Settings settings, const Steps& steps) {
  const std::vector<Gpu> gpus = named_gpus(options.device);
  if (gpus.empty()) fail(ErrorKind::kInvalidArgument, "--device is empty; list the GPUs to cover, as in sm_80,sm_90");
  settings.cache_disabled = true;
  settings.remote = {};
  settings.profiles.clear();
  settings.rules = {};
  Loader loader(std::move(settings));
  CheckResult result{.survey = survey_paths(options.paths, loader.log())};
  Survey& survey = result.survey;
  std::ranges::move(std::exchange(survey.omissions.missing, {}), std::back_inserter(survey.omissions.unread));
  survey.note_toolkits(devices_of(gpus));

  std::optional<Estimator> estimator;
  if (options.max_stall)
    estimator.emplace(loader, survey, profile_for(options.profiles, survey, loader), Estimator::Effort::kSampleLarge,
                      steps);
  const bool requires_sass = !options.require.empty();
  bool has_gap = false;
  result.coverage.resize(survey.places.size());
  for (const Gpu& gpu : gpus) {
    const Verdict& verdict =
        result.verdicts.emplace_back(judge(survey, gpu, {}, loader, estimator ? &*estimator : nullptr));
    for (size_t i = 0; i < survey.places.size(); ++i) {
      const Choice choice = choose_route(survey.contents.modules[i], gpu.device, {});
      result.coverage[i].push_back({choice.route, choice.image != nullptr ? choice.image->name() : "none",
                                    gap_of(survey, i, verdict, requires_sass, loader.settings().rules)});
      has_gap = has_gap || result.coverage[i].back().gap;
    }
    if (options.max_stall && verdict.seconds > *options.max_stall) {
      const LibraryVerdict slowest = std::ranges::max(verdict.libraries, {}, &Outlook::seconds);
      result.stalls.push_back(cat("on ", gpu.name, " it stalls for about ", format_duration(Seconds(verdict.seconds)),
                                  ", and longest in ", describe_library(survey.files[slowest.file])));
    }
  }
  result.is_ok = survey.omissions.unread.empty() && !has_gap && result.stalls.empty();
  if (has_gap || !result.stalls.empty()) {
    const bool needs_all = requires_sass || options.max_stall.value_or(kLeastStallSeconds) < kLeastStallSeconds;
    result.cure =
        find_cure(survey, result.verdicts, needs_all ? Cured::kAllCompiles : Cured::kStalls, loader.settings().rules)
            .command;
    // A cache gives no SASS, and this gate reads none.
    if (std::ranges::count(survey.places, Storage::kPackage, &Survey::Place::storage) > 0) result.cure.reset();
  }
  return result;
}

}  // namespace kpk::ops
