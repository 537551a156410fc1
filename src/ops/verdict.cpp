#include "ops/verdict.hpp"

#include <algorithm>
#include <set>

#include "arch/arch_list.hpp"
#include "ops/adapter_library.hpp"
#include "ops/shell.hpp"
#include "os/files.hpp"

namespace kpk::ops {
namespace {

/// For code that `kpack retarget` cannot reach with one command.
std::string last_cure() { return kHasAdapter ? "kpack run -- PROGRAM" : "a new build of it, with SASS for this GPU"; }

std::string retarget_command(const std::string& path, const Device& device) {
  return cat("kpack retarget ", shell_word(path), " --device ", device.arch.sm_name(), " -o fixed/");
}

bool can_retarget(const Survey& survey, size_t module) {
  const Survey::File& file = survey.file_of(module);
  return is_fatbin(survey.places[module].storage) && (file.name == file.path || lower(file.path).ends_with(".whl"));
}

std::string time_of(double seconds) { return format_duration(Seconds(seconds)); }

/// The modules that do not simply run.
struct Fates {
  std::vector<size_t> no_route;
  std::vector<size_t> only_with_kpack;
  std::vector<size_t> compiled;
  std::vector<size_t> opaque;
  size_t for_other_gpus = 0;  ///< In files that were named.
};

Fates sort_modules(const Survey& survey, const Device& device, const Rules& rules) {
  Fates fates;
  for (size_t i = 0; i < survey.places.size(); ++i) {
    const Module& module = survey.contents.modules[i];
    const Rules own = survey.places[i].storage == Storage::kPackage ? rules : rules.with(Policy::kAuto, {});
    const Choice choice = choose_route(module, device, own);
    const bool is_for_others = survey.is_for_other_gpus(i, device, own);
    if (choice.route == Route::kNone && !is_for_others) fates.no_route.push_back(i);
    if (is_for_others && !survey.file_of(i).is_followed) ++fates.for_other_gpus;
    if (module.opaque_image() != nullptr) fates.opaque.push_back(i);
    if (!choice.compiles()) continue;
    const bool needs_kpack = survey.places[i].storage != Storage::kPackage &&
                             choose_route(module, device, {.compiler = CompilerKind::kDriver}).route == Route::kNone;
    (needs_kpack ? fates.only_with_kpack : fates.compiled).push_back(i);
  }
  return fates;
}

std::string some_of(const Survey& survey, const std::vector<size_t>& modules) {
  return cat(printable(survey.label_of(modules[0])),
             modules.size() > 1 ? cat(" and ", count_of(modules.size() - 1, "more module")) : "");
}

/// One command for all the modules, or else for those in fatbins.
std::string cure_for_all(const Survey& survey, const std::vector<size_t>& modules, const Device& device) {
  std::vector<size_t> in_fatbins = modules;
  std::erase_if(in_fatbins, [&](size_t i) { return !is_fatbin(survey.places[i].storage); });
  const std::vector<size_t>& to_cure = in_fatbins.empty() ? modules : in_fatbins;
  std::set<std::string> cures;
  for (const size_t i : to_cure) cures.insert(cure_for(survey, i, device));
  if (!std::ranges::all_of(to_cure, [&](size_t i) { return can_retarget(survey, i); }))
    return cures.size() == 1 ? *cures.begin() : last_cure();
  if (cures.size() > 1 && !survey.folder) return kHasAdapter ? last_cure() : join(cures, " && ");
  bool leaves_gaps = in_fatbins.size() < modules.size();
  for (size_t i = 0; i < survey.places.size(); ++i)
    leaves_gaps = leaves_gaps || (!survey.file_of(i).is_followed && survey.is_for_other_gpus(i, device, {}));
  return (survey.folder ? retarget_command(*survey.folder, device) : *cures.begin()) +
         (leaves_gaps ? " --allow-gaps" : "");
}

/// The driver compiles a module whole and on one core, when the program first touches it. Only a profile tells which
/// those are. docs/performance.md has the measurements behind the share.
Stall predict_stall(const Survey& survey, const std::vector<size_t>& modules, const Device& device,
                    const ColdStart& start) {
  constexpr double kMargin = 2;  // Of the predictions.
  constexpr double kUsualShare = 0.1;
  constexpr uint32_t kIsaOfLazyLoading = 707;
  std::vector<double> each;
  double all = 0;
  double named = 0;
  double eager = 0;  // Runtimes before 11.7 load all that is registered with them.
  for (const size_t i : modules) {
    const double seconds = each.emplace_back(start.by_module[i].cpu_seconds);
    const bool is_eager = survey.places[i].storage == Storage::kFatbin &&
                          choose_route(survey.contents.modules[i], device, {}).image->version < kIsaOfLazyLoading;
    all += seconds;
    named += start.profiled_modules.contains(i) ? seconds : 0;
    eager += is_eager ? seconds : 0;
  }
  // The module that a kernel most likely lies in: half of all the work is in larger ones.
  std::ranges::sort(each);
  auto typical = each.begin();
  for (double sum = *typical; sum < all / 2 && typical + 1 != each.end();) sum += *++typical;
  const double lazy = named > 0 ? named : std::max(*typical, kUsualShare * all);
  return {(named > 0 ? named : *typical) / kMargin, std::max(lazy, eager),
          (named > 0 ? std::max(named, eager) : all) * kMargin};
}

Verdict with_cure(Verdict verdict, const Survey& survey, const std::vector<size_t>& modules, const Device& device) {
  verdict.cure = cure_for_all(survey, modules, device);
  verdict.summary += " Cure: " + *verdict.cure;
  return verdict;
}

Verdict judge_stall(const Survey& survey, const std::vector<size_t>& compiled, const Device& device, unsigned jobs,
                    const ColdStart& start) {
  const std::string with_kpack = start.profiled.units > 0 ? "about " + time_of(start.profiled.wall_seconds(jobs))
                                                          : "at most about " + time_of(start.all.wall_seconds(jobs));
  std::vector<size_t> by_driver = compiled;
  std::erase_if(by_driver, [&](size_t i) { return survey.places[i].storage == Storage::kPackage; });
  Verdict verdict{Verdict::Kind::kStalls};
  if (by_driver.empty()) {
    verdict.summary = cat("stalls at a cold start, for ", with_kpack, " with kpack.");
    return with_cure(verdict, survey, compiled, device);
  }
  const Stall stall = predict_stall(survey, by_driver, device, start);
  verdict.driver_stall = stall;
  verdict.summary = cat("stalls for about ", time_of(stall.likely), " with the driver (", time_of(stall.least), " to ",
                        time_of(stall.most), "), and for ", with_kpack, " with kpack.");
  return with_cure(verdict, survey, by_driver, device);
}

}  // namespace

std::optional<std::string> why_not_host(const Survey::File& file, const Device& device, const DeviceFlags& flags) {
  if (file.host != Host::kX86 || !needs_arm_host(device.arch, flags.devices)) return std::nullopt;
  return cat(printable(file.name), " is built for x86-64, and this ", device.arch.sm_name(),
             " GPU comes with an ARM processor");
}

std::string cure_for(const Survey& survey, size_t module, const Device& device) {
  const Survey::File& file = survey.file_of(module);
  if (can_retarget(survey, module)) return retarget_command(file.path, device);
  if (survey.places[module].storage != Storage::kPackage) return last_cure();
  return cat("kpack warm ", shell_word(file.path), " --device ", device.arch.sm_name());
}

std::string explain_gap(const Survey& survey, size_t module, const Device& device, const Rules& rules) {
  Module labelled = survey.contents.modules[module];
  labelled.name = survey.label_of(module);
  return explain_no_route(labelled, device, rules,
                          survey.places[module].storage == Storage::kPackage ? Maker::kUser : Maker::kAnybody);
}

Verdict judge(const Survey& survey, const Device& device, const DeviceFlags& flags, const Settings& settings,
              const ColdStart& start) {
  using enum Verdict::Kind;
  for (const Survey::File& file : survey.files) {
    if (const auto reason = why_not_host(file, device, flags)) return {kCannotRun, cat("cannot run. ", *reason, '.')};
  }
  const Fates fates = sort_modules(survey, device, settings.rules);
  if (!fates.no_route.empty())
    return {kCannotRun, cat("cannot run. No image fits in ", some_of(survey, fates.no_route), '.')};
  if (!fates.only_with_kpack.empty()) {
    const std::string summary =
        cat("cannot run as it is. The driver is too old for the PTX of ", some_of(survey, fates.only_with_kpack), '.');
    return with_cure({kCannotRun, summary}, survey, fates.only_with_kpack, device);
  }
  if (!fates.compiled.empty()) return judge_stall(survey, fates.compiled, device, settings.budget.jobs, start);
  if (!fates.opaque.empty())
    return {kUnknown, cat("unknown. Only the driver can read ", some_of(survey, fates.opaque), '.')};
  if (!survey.omissions.unread.empty() || !survey.omissions.missing.empty())
    return {kUnknown, "unknown. What could be read runs at once, but not everything could."};
  if (fates.for_other_gpus == 0) return {kRunsAtOnce, "runs at once."};
  return {kRunsAtOnce,
          cat("runs at once, if it leaves alone its ", count_of(fates.for_other_gpus, "module"), " for other GPUs.")};
}

}  // namespace kpk::ops
