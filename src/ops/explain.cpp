#include "ops/explain.hpp"

#include "arch/catalogue.hpp"

namespace kpk::ops {
namespace {

std::vector<std::string> remarks_on(const Survey& survey, size_t index, const Device& device, const Rules& rules) {
  const Module& module = survey.contents.modules[index];
  const Choice choice = choose_route(module, device, rules);
  std::vector<std::string> remarks;
  if (choice.route == Route::kNone) remarks.push_back(explain_gap(survey, index, device, rules));
  if (const auto warning = old_ptx_warning(module, device, choice))
    remarks.push_back(cat(printable(module.name), ' ', *warning));
  if (choice.compiles() && choose_route(module, device, {.compiler = CompilerKind::kDriver}).route == Route::kNone) {
    remarks.push_back(cat(printable(module.name), " does not run without kpack: its PTX ",
                          format_version(choice.image->version),
                          " is too new for this driver. Start it with 'kpack run', or use 'kpack retarget'"));
  }
  if (choice.compiles() && choice.image->needs_link() && choice.image->version < kIsaOfCuda12) {
    remarks.push_back(cat(printable(module.name),
                          " is a device link for CUDA 11. A runtime that loads eagerly, as all ",
                          "before 11.7 do, may wait at a cold start for the code that its variables need"));
  }
  if (choice.compiles() && choice.image->version < kIsaOfCuda11 && survey.places[index].storage == Storage::kFatbin) {
    remarks.push_back(cat(printable(module.name), " has the PTX of CUDA 10 or older. 'kpack run' cannot reach such a ",
                          "runtime, and leaves its modules to the driver"));
  }
  return remarks;
}

ModuleRoute route_of(const Survey& survey, size_t index, const Device& device, const Rules& rules) {
  const Module& module = survey.contents.modules[index];
  const Choice choice = choose_route(module, device, rules);
  return {.route = choice.route,
          .image = choice.image != nullptr ? std::optional(choice.image->name()) : std::nullopt,
          .reason = explain_choice(module, device, rules),
          .is_for_other_gpus = survey.is_for_other_gpus(index, device, rules),
          .remarks = remarks_on(survey, index, device, rules)};
}

}  // namespace

Explanation explain(const ExplainOptions& options, Settings settings, const Steps& steps) {
  settings.cache_disabled = true;
  Loader loader(std::move(settings));
  Explanation explanation{.survey = survey_paths(options.paths, loader.log(), Follow::kLibrariesToo),
                          .jobs = loader.settings().budget.jobs};
  Survey& survey = explanation.survey;
  const std::vector<Device> devices = given_or_local_devices(options.device);
  note_toolkits(survey.contents, devices, explanation.jobs);
  const Profile profile =
      options.profiles.empty() ? parse_profile(survey.contents.profile) : read_profiles(options.profiles);
  explanation.has_profile = !profile.empty();

  for (const Device& device : devices) {
    DeviceExplanation& one = explanation.devices.emplace_back();
    one.device = device;
    one.start = estimate_cold_start(loader, survey.contents.modules, device, profile, steps);
    one.verdict = judge(survey, device, options.device, loader.settings(), one.start);
    for (size_t i = 0; i < survey.places.size(); ++i)
      one.modules.push_back(route_of(survey, i, device, loader.settings().rules));
  }
  return explanation;
}

}  // namespace kpk::ops
