#include "ops/judge.hpp"

#include <algorithm>

#include "arch/catalogue.hpp"
#include "ops/library_facts.hpp"
#include "ops/shared_libraries.hpp"
#include "os/files.hpp"

namespace kpk::ops {
namespace {

using Modules = std::vector<size_t>;

/// Why the driver cannot load a module that kpack has a route for, or nothing.
std::optional<std::string> why_not_by_driver(const Module& module, Storage storage, const Device& device) {
  const Choice choice = choose_route(module, device, {.compiler = CompilerKind::kDriver});
  if (choice.route == Route::kNone) return "is too old for the PTX";
  if (is_fatbin(storage) && !driver_decodes(choice.image->code.encoding, device)) return "cannot decode the zstd";
  return std::nullopt;
}

std::vector<ModuleVerdict> judge_modules(const Survey& survey, const Device& device, const Rules& kpacks,
                                         const Rules& machines) {
  using enum ModuleVerdict::Kind;
  const bool is_served = survey.program && links_adapter(map_file(*survey.program).view);
  const std::vector<bool> is_for_others = survey.modules_for_other_gpus(device.arch);
  std::vector<ModuleVerdict> verdicts(survey.places.size());
  for (size_t i = 0; i < verdicts.size(); ++i) {
    const Module& module = survey.contents.modules[i];
    const Storage storage = survey.places[i].storage;
    ModuleVerdict& verdict = verdicts[i];
    verdict.is_loaded_by_kpack = is_served || storage == Storage::kPackage;
    verdict.choice = choose_route(module, device, verdict.is_loaded_by_kpack ? kpacks : machines);
    // The adapter passes SASS on to the driver as it is stored.
    const bool goes_to_driver = storage != Storage::kPackage && !(is_served && verdict.choice.compiles());
    if (verdict.choice.route == Route::kNone) {
      verdict.kind = is_for_others[i] ? kForOtherGpus : kNoImage;
    } else if (module.opaque_image() != nullptr) {
      verdict.kind = kOpaque;
    } else if (goes_to_driver && why_not_by_driver(module, storage, device)) {
      verdict.kind = kNeedsKpack;
    } else if (verdict.choice.compiles()) {
      verdict.kind = kCompiled;
    }
  }
  return verdicts;
}

std::string time_of(double seconds) { return format_duration(Seconds(seconds)); }

/// "for about 69 s with the driver (8 s to 23 min), and for about 4.6 s with kpack".
std::string describe_stall(const Outlook& outlook) {
  std::string with_kpack = cat("for about ", time_of(outlook.kpack_seconds), " with kpack");
  if (!outlook.driver_stall) return with_kpack;
  const Stall& stall = *outlook.driver_stall;
  return cat("for about ", time_of(stall.likely), " with the driver (", time_of(stall.least), " to ",
             time_of(stall.most), "), and ", with_kpack);
}

std::string runs_at_once(const Outlook& outlook) {
  if (outlook.modules_for_other_gpus == 0) return "runs at once.";
  return cat("runs at once, if it leaves alone its ", count_of(outlook.modules_for_other_gpus, "module"),
             " for other GPUs.");
}

void add_times(const Outlook& part, Outlook& sum) {
  sum.seconds += part.seconds;
  sum.kpack_seconds += part.kpack_seconds;
  if (!part.driver_stall) return;
  const Stall before = sum.driver_stall.value_or(Stall());
  sum.driver_stall = {std::max(before.least, part.driver_stall->least), before.likely + part.driver_stall->likely,
                      before.most + part.driver_stall->most};
}

class LibraryJudge {
 public:
  LibraryJudge(const Survey& survey, const Verdict& verdict, unsigned jobs)
      : survey_(survey), verdict_(verdict), jobs_(jobs) {}

  LibraryVerdict judge(size_t number) const {
    using enum ModuleVerdict::Kind;
    const Survey::File& file = survey_.files[number];
    std::map<ModuleVerdict::Kind, Modules> by_kind;
    for (size_t i = file.first_module; i < file.first_module + file.module_count; ++i)
      by_kind[verdict_.modules[i].kind].push_back(i);
    LibraryVerdict library;
    library.file = number;
    library.modules_for_other_gpus = by_kind[kForOtherGpus].size();
    library.kind = Outlook::Kind::kCannotRun;
    if (file.host == Host::kX86 && verdict_.gpu.needs_arm_host) {
      library.wrong_host = cat(printable(file.name), " is built for x86-64, and this ",
                               verdict_.gpu.device.arch.sm_name(), " GPU comes with an ARM processor");
      library.summary = cat("cannot run. ", *library.wrong_host, '.');
      return library;
    }
    if (!by_kind[kNoImage].empty()) {
      library.summary = cat("cannot run. No image fits in ", some_of(by_kind[kNoImage]), '.');
    } else if (const Modules& unread = by_kind[kNeedsKpack]; !unread.empty()) {
      const auto why = why_not_by_driver(survey_.contents.modules[unread[0]], survey_.places[unread[0]].storage,
                                         verdict_.gpu.device);
      library.summary = cat("cannot run as it is. The driver ", why.value_or(""), " of ", some_of(unread), '.');
    } else {
      judge_time(by_kind[kCompiled], by_kind[kOpaque], library);
    }
    library.advice = advice_for(file, library);
    const Modules& unused = by_kind[kForOtherGpus];
    if (unused.size() == 1 && facts_of_library(file.name) == nullptr && is_nccl(survey_.contents.modules[unused[0]])) {
      library.advice = cat("The NCCL in ", some_of(unused), " has no image for ", verdict_.gpu.device.arch.sm_name(),
                           ", so work on several GPUs will fail.");
    }
    return library;
  }

 private:
  std::string some_of(const Modules& modules) const {
    return cat(printable(survey_.contents.modules[modules[0]].name),
               modules.size() > 1 ? cat(" and ", count_of(modules.size() - 1, "more module")) : "");
  }

  void judge_time(const Modules& compiled, const Modules& opaque, LibraryVerdict& library) const {
    const bool has_times = !verdict_.start.modules.empty();
    std::map<std::pair<Storage, bool>, Modules> alike;
    for (const size_t i : has_times ? compiled : Modules()) {
      // What a library keeps among its data it loads by itself, whatever the form.
      const bool is_data = survey_.places[i].storage == Storage::kBare && survey_.file_of(i).module_count > 1;
      alike[{is_data ? Storage::kDataFatbin : survey_.places[i].storage, verdict_.modules[i].is_loaded_by_kpack}]
          .push_back(i);
    }
    for (const auto& [kind, modules] : alike) add_times(predict(modules, kind.first, kind.second), library);

    if (has_times ? library.seconds >= kLeastStallSeconds : !compiled.empty()) {
      library.kind = Outlook::Kind::kStalls;
      library.summary = has_times ? cat("stalls ", describe_stall(library), '.') : "has to be compiled.";
    } else if (!opaque.empty()) {
      library.kind = Outlook::Kind::kUnknown;
      library.summary = cat("unknown. Only the driver can read ", some_of(opaque), '.');
    } else {
      library.kind = Outlook::Kind::kRunsAtOnce;
      library.summary = runs_at_once(library);
    }
  }

  /// The driver compiles a module whole and on one core, when the program first touches it. Only a profile tells which
  /// those are. docs/performance.md has the measurements behind the shares.
  Outlook predict(const Modules& modules, Storage storage, bool is_loaded_by_kpack) const {
    constexpr double kMargin = 2;  // Of the predictions.
    constexpr double kUsualShare = 0.1;
    constexpr double kUsualDataModules = 8;
    constexpr double kUsualLead = 15;  // Of kpack, which compiles only the kernels in use.
    constexpr uint32_t kIsaOfLazyLoading = 707;
    std::vector<double> each;
    Cost all;
    Cost uncached;
    double named = 0;
    double eager = 0;  // Runtimes before 11.7 load all that is registered with them.
    for (const size_t i : modules) {
      const ModuleCost& cost = verdict_.start.modules[i];
      each.push_back(cost.all.cpu_seconds);
      all.add(cost.all);
      uncached.add(cost.uncached);
      if (cost.profiled.units > 0) named += cost.all.cpu_seconds;
      if (storage == Storage::kFatbin && verdict_.modules[i].choice.image->version < kIsaOfLazyLoading)
        eager += cost.all.cpu_seconds;
    }
    // The module that a kernel most likely lies in: half of all the work is in larger ones.
    std::ranges::sort(each);
    auto typical = each.begin();
    for (double sum = *typical; sum < all.cpu_seconds / 2 && typical + 1 != each.end();) sum += *++typical;

    Stall stall{*typical / kMargin, std::max(*typical, kUsualShare * all.cpu_seconds), all.cpu_seconds * kMargin};
    double with_kpack =
        std::max(stall.likely / kUsualLead, all.cpu_seconds / static_cast<double>(std::max<uint64_t>(all.units, 1)));
    if (storage == Storage::kDataFatbin) {
      stall.likely = with_kpack =
          all.cpu_seconds * std::min(kUsualDataModules / static_cast<double>(modules.size()), 1.0);
      stall.least = std::min(stall.least, stall.likely / kMargin);
    }
    with_kpack = std::min(with_kpack, uncached.wall_seconds(jobs_));
    if (verdict_.start.profiled.units > 0) {
      stall = {named / kMargin, named, std::max(named, eager) * kMargin};
      with_kpack = uncached.wall_seconds(jobs_);
    }
    stall.likely = std::max(stall.likely, eager);
    if (is_loaded_by_kpack) return {.kpack_seconds = with_kpack, .seconds = with_kpack};
    return {.driver_stall = stall, .kpack_seconds = with_kpack, .seconds = stall.likely};
  }

  std::string advice_for(const Survey::File& file, const LibraryVerdict& library) const {
    const LibraryFacts* const facts = facts_of_library(file.name);
    const Arch gpu = verdict_.gpu.device.arch;
    // A release that has SASS for the GPU keeps the rest as PTX by design.
    const auto modules = std::span(verdict_.modules).subspan(file.first_module, file.module_count);
    const bool knows_gpu =
        library.kind == Outlook::Kind::kStalls && std::ranges::any_of(modules, [](const ModuleVerdict& module) {
          return module.choice.route == Route::kExactSass;
        });
    if (facts == nullptr || library.kind < Outlook::Kind::kStalls || knows_gpu) return "";
    const std::optional<uint32_t> first = first_toolkit(gpu);
    return cat("Upgrade ", facts->product, " rather than change it: take a release for ",
               first ? cat("CUDA ", format_version(*first), " or later, which has ") : "", gpu.sm_name(), '.',
               facts->caution.empty() ? "" : " ", facts->caution);
  }

  const Survey& survey_;
  const Verdict& verdict_;
  const unsigned jobs_;
};

/// "libfoo.so (foo-1.2) and 2 more libraries", for the worst of those that pass the test. Empty if none does.
template <class Test>
std::string worst_libraries(const Survey& survey, const Verdict& verdict, const Test& test) {
  std::vector<LibraryVerdict> chosen;
  std::ranges::copy_if(verdict.libraries, std::back_inserter(chosen), test);
  if (chosen.empty()) return "";
  const size_t others = chosen.size() - 1;
  return cat(describe_library(survey.files[std::ranges::max(chosen, {}, &Outlook::seconds).file]),
             others == 0 ? "" : cat(" and ", others, others == 1 ? " more library" : " more libraries"));
}

void sum_up(const Survey& survey, Verdict& verdict) {
  using enum Outlook::Kind;
  for (const LibraryVerdict& library : verdict.libraries) {
    add_times(library, verdict);
    verdict.modules_for_other_gpus += library.modules_for_other_gpus;
    if (library.kind > verdict.kind) verdict.summary = library.summary;
    verdict.kind = std::max(verdict.kind, library.kind);
  }
  const bool stalls = verdict.seconds >= kLeastStallSeconds;
  if (stalls) verdict.kind = std::max(verdict.kind, kStalls);
  if (verdict.kind == kRunsAtOnce && (!survey.omissions.unread.empty() || !survey.omissions.missing.empty())) {
    verdict.kind = kUnknown;
    verdict.summary = "unknown. What could be read runs at once, but not everything could.";
  }
  if (verdict.kind == kRunsAtOnce) verdict.summary = survey.files.size() == 1 ? runs_at_once(verdict) : "runs at once.";
  if (survey.files.size() == 1 || verdict.kind < kStalls) return;

  std::vector<std::string> parts;
  const std::string broken =
      worst_libraries(survey, verdict, [](const Outlook& each) { return each.kind == kCannotRun; });
  std::string slow = worst_libraries(survey, verdict, [](const Outlook& each) { return each.kind == kStalls; });
  if (stalls && slow.empty())
    slow = worst_libraries(survey, verdict, [](const Outlook& each) { return each.seconds > 0; });
  if (!broken.empty()) parts.push_back("cannot run " + broken);
  if (!slow.empty())
    parts.push_back(stalls ? cat("stalls in ", slow, ' ', describe_stall(verdict)) : "has to compile " + slow);
  verdict.summary = join(parts, "; the rest ") + '.';
}

}  // namespace

Verdict judge(const Survey& survey, const Gpu& gpu, const Rules& rules, const Loader& loader, Estimator* estimator) {
  Verdict verdict;
  verdict.gpu = gpu;
  verdict.modules = judge_modules(survey, gpu.device, rules, loader.settings().rules.with(Policy::kAuto, {}));
  if (estimator != nullptr) {
    std::vector<Estimator::Subject> subjects;
    for (const ModuleVerdict& module : verdict.modules) subjects.push_back({module.choice, module.is_loaded_by_kpack});
    verdict.start = estimator->cold_start(gpu.device, subjects);
  }
  const LibraryJudge libraries(survey, verdict, loader.settings().budget.jobs);
  for (size_t i = 0; i < survey.files.size(); ++i) verdict.libraries.push_back(libraries.judge(i));
  sum_up(survey, verdict);
  return verdict;
}

std::string explain_gap(const Survey& survey, size_t module, const Device& device, const Rules& rules) {
  Module labelled = survey.contents.modules[module];
  labelled.name = survey.label_of(module);
  const Storage storage = survey.places[module].storage;
  if (choose_route(labelled, device, rules).route != Route::kNone) {
    return cat(printable(labelled.name), " does not run without kpack on ", device.describe(), ": the driver for CUDA ",
               format_version(device.driver_version), ' ', why_not_by_driver(labelled, storage, device).value_or(""),
               " in it. Start it with 'kpack run', or use 'kpack retarget'.");
  }
  return explain_no_route(labelled, device, rules, storage == Storage::kPackage ? Maker::kUser : Maker::kAnybody);
}

std::string describe_library(const Survey::File& file) {
  const std::string_view name = base_name(std::string_view(file.name).substr(file.name.rfind('!') + 1));
  return printable(file.package.empty() ? std::string(name) : cat(name, " (", file.package, ')'));
}

}  // namespace kpk::ops
