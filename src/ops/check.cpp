#include "ops/check.hpp"

#include <algorithm>

#include "ops/verdict.hpp"
#include "os/open_log.hpp"

namespace kpk::ops {
namespace {

/// Why the module counts as a gap on the device, or nothing.
std::optional<std::string> gap_of(const Survey& survey, size_t index, const Device& device,
                                  const CheckOptions& options) {
  const Module& module = survey.contents.modules[index];
  const Survey::File& file = survey.file_of(index);
  if (const auto reason = why_not_host(file, device, options.device)) return *reason + ".\nUse its build for aarch64.";
  const Choice choice = choose_route(module, device, {});
  if (choice.route == Route::kNone) {
    if (!survey.is_for_other_gpus(index, device, {})) return explain_gap(survey, index, device, {});
    // Whoever names a file is to decide about it, and whoever merely links one has no say in it.
    if (file.is_followed) return std::nullopt;
    return cat(printable(survey.label_of(index)), " has no image for ", device.describe(),
               ".\nThe file has other modules for that GPU, and may never load this one. If so, leave the file out "
               "with --exclude.");
  }
  const std::string name = printable(survey.label_of(index));
  if (const Image* const opaque = module.opaque_image()) {
    return cat(name, " holds ", describe_unreadable(*opaque), ", so kpack cannot tell whether it runs on ",
               device.describe(), ".\nTry it on that GPU, or build it with only SASS and PTX.");
  }
  if (options.require.empty() || !choice.compiles()) return std::nullopt;
  return cat(name, " has no SASS for ", device.describe(), ", and would be compiled from ", choice.image->name(), ".\n",
             is_fatbin(survey.places[index].storage) ? "Cure: " + cure_for(survey, index, device)
                                                     : cat("Add ", device.arch.sm_name(), " to its architectures."));
}

}  // namespace

CheckResult check(const CheckOptions& options, const Settings& settings) {
  CheckResult result{.devices = assumed_devices(options.device)};
  if (result.devices.empty())
    fail(ErrorKind::kInvalidArgument, "--device is empty; list the GPUs to cover, as in sm_80,sm_90");
  result.survey = survey_paths(options.paths, open_log(settings.log_level, settings.log_sink));
  Survey& survey = result.survey;
  std::ranges::move(std::exchange(survey.omissions.missing, {}), std::back_inserter(survey.omissions.unread));
  note_toolkits(survey.contents, result.devices, settings.budget.jobs);

  result.is_ok = survey.omissions.unread.empty();
  result.coverage.resize(survey.places.size());
  for (size_t i = 0; i < survey.places.size(); ++i) {
    for (const Device& device : result.devices) {
      const Choice choice = choose_route(survey.contents.modules[i], device, {});
      const std::string image = choice.image != nullptr ? choice.image->name() : "none";
      result.coverage[i].push_back({choice.route, image, gap_of(survey, i, device, options)});
      if (result.coverage[i].back().gap) result.is_ok = false;
    }
  }
  return result;
}

}  // namespace kpk::ops
