#include "ops/cure.hpp"

#include <algorithm>
#include <set>

#include "arch/catalogue.hpp"
#include "ops/adapter_library.hpp"
#include "ops/shell.hpp"
#include "os/files.hpp"
#include "rewrite/host_file.hpp"

namespace kpk::ops {
namespace {

using Files = std::set<size_t>;
using Verdicts = std::vector<const Verdict*>;

std::span<const ModuleVerdict> modules_of(const Survey::File& file, const Verdict& verdict) {
  return std::span(verdict.modules).subspan(file.first_module, file.module_count);
}

/// For one GPU: the libraries that only kpack can make run, and the slowest of the others.
Files files_to_cure(const Survey& survey, const Verdict& verdict, Cured cured) {
  std::vector<const LibraryVerdict*> libraries;
  for (const LibraryVerdict& library : verdict.libraries) libraries.push_back(&library);
  std::ranges::stable_sort(libraries, std::greater(), &Outlook::seconds);
  Files files;
  double left = verdict.seconds;
  for (const LibraryVerdict* const library : libraries) {
    const auto modules = modules_of(survey.files[library->file], verdict);
    const auto has = [&](ModuleVerdict::Kind kind) {
      return std::ranges::count(modules, kind, &ModuleVerdict::kind) > 0;
    };
    if (library->wrong_host || has(ModuleVerdict::Kind::kNoImage)) continue;
    const bool is_slow = cured == Cured::kAllCompiles || left >= kLeastStallSeconds;
    if (has(ModuleVerdict::Kind::kNeedsKpack) || (is_slow && has(ModuleVerdict::Kind::kCompiled)))
      files.insert(library->file);
    left -= library->seconds;
  }
  return files;
}

/// Where a fatbin cannot move, this most often makes the room. Small PTX is no match for a cubin's fixed parts.
bool makes_room_when_compressed(const Image& image) {
  constexpr uint64_t kLeastBytes = 4096;
  return image.code.encoding == Encoding::kRaw && image.code.size >= kLeastBytes;
}

/// What `kpack retarget` could do for one file.
struct Prospect {
  bool helps = false;
  bool leaves_gaps = false;
};

Prospect prospect_of(const Survey& survey, const Survey::File& file, const Verdicts& verdicts) {
  const bool is_in_zip = file.name != file.path &&
                         std::ranges::count(file.name, '!') == std::ranges::count(file.path, '!') + 1 &&
                         read_start(file.path, 2) == "PK";
  if (!is_rewritable(file.bytes.view) || file.is_in_linked_folder || (file.name != file.path && !is_in_zip)) return {};
  const std::unique_ptr<HostFile> host = HostFile::open(file.bytes);
  std::map<const char*, bool> can_move;  // By where each fatbin starts.
  for (const Site& site : host->sites()) can_move[site.fatbin.data()] = site.can_move;

  Prospect prospect;
  uint64_t cured = 0;
  uint64_t all = 0;
  for (const Verdict* const verdict : verdicts) {
    for (size_t i = file.first_module; i < file.first_module + file.module_count; ++i) {
      const ModuleVerdict& module = verdict->modules[i];
      if (module.kind == ModuleVerdict::Kind::kHasSass || module.kind == ModuleVerdict::Kind::kForOtherGpus) continue;
      const bool is_rewritten = module.needs_compiler() && is_fatbin(survey.places[i].storage);
      const Image* const image = is_rewritten ? module.choice.image : nullptr;
      const auto after = image != nullptr ? can_move.upper_bound(image->code.stored.view.data()) : can_move.begin();
      const bool is_sure =
          image != nullptr && (image->needs_link() || (after != can_move.begin() && std::prev(after)->second));
      const bool is_likely = is_sure || (image != nullptr && makes_room_when_compressed(*image));
      prospect.leaves_gaps = prospect.leaves_gaps || !is_sure || module.choice.route == Route::kDriver;
      if (!module.needs_compiler() || survey.places[i].storage == Storage::kPackage) continue;
      all += module.choice.image->code.size;
      cured += is_likely ? module.choice.image->code.size : 0;
    }
  }
  prospect.helps = 2 * cured > all;
  return prospect;
}

std::string device_flags(const Verdicts& verdicts) {
  const std::string& driver = verdicts[0]->gpu.driver;
  const bool share_driver =
      std::ranges::all_of(verdicts, [&](const Verdict* each) { return each->gpu.driver == driver; });
  std::vector<std::string> names;
  for (const Verdict* const each : verdicts) {
    const Gpu& gpu = each->gpu;
    names.push_back(gpu.device.arch.sm_name() + (share_driver || gpu.driver.empty() ? "" : '@' + gpu.driver));
  }
  return cat(" --device ", shell_word(join(names, ",")),
             share_driver && !driver.empty() ? " --driver " + shell_word(driver) : "");
}

std::string paths_of(const Survey& survey, const Files& files) {
  std::set<std::string> words;
  for (const size_t file : files) words.insert(shell_path(survey.files[file].path));
  return join(words, " ");
}

/// Whether the files are all that was named: one file, or the members of one wheel.
bool is_one_named_file(const Survey& survey, const Files& files) {
  const Survey::File& first = survey.files[*files.begin()];
  const auto is_apart = [&](const Survey::File& file) { return file.path != first.path && !file.is_followed; };
  return !survey.folder && !first.is_followed && std::ranges::none_of(survey.files, is_apart) &&
         std::ranges::all_of(files, [&](size_t file) { return survey.files[file].path == first.path; }) &&
         real_path(parent_path(first.path)) != real_path("fixed");
}

/// The folder, without its other libraries that would be changed or have gaps, if that is the shorter way to say it.
std::string inputs_in_place(const Survey& survey, const Files& files, const Verdicts& verdicts) {
  std::string listed = paths_of(survey, files);
  if (!survey.folder) return listed;
  std::string by_folder = shell_path(*survey.folder);
  for (size_t i = 0; i < survey.files.size(); ++i) {
    const auto lacks_sass = [&](const Verdict* verdict) {
      return std::ranges::any_of(modules_of(survey.files[i], *verdict), [](const ModuleVerdict& module) {
        return module.kind != ModuleVerdict::Kind::kHasSass && module.kind != ModuleVerdict::Kind::kForOtherGpus;
      });
    };
    if (files.contains(i) || std::ranges::none_of(verdicts, lacks_sass)) continue;
    const std::string& name = survey.files[i].name;
    const std::string_view last = base_name(name);
    const auto has_that_name = [&](size_t file) { return base_name(survey.files[file].name) == last; };
    if (survey.files[i].is_in_linked_folder || name.find_first_of("*?[") != std::string::npos) return listed;
    by_folder += " --exclude=" + shell_word(std::ranges::any_of(files, has_that_name) ? name : last);
  }
  return by_folder.size() <= listed.size() ? by_folder : listed;
}

/// Empty if nothing that could be installed would compile for some GPU.
std::optional<std::string> installation_for(const Verdicts& verdicts, const Rules& rules) {
  constexpr uint32_t kLastOfCuda12 = 1209;
  std::string command;
  for (const Verdict* const each : verdicts) {
    const Device& device = each->gpu.device;
    if (find_compiler(oldest_ptx(), {device.arch, device.driver_version},
                      rules.with(Policy::kAuto, CompilerKind::kNvptx)) != nullptr ||
        has_gpu(device.arch))
      continue;
    if (!toolkit_targets(kLastOfCuda12, device.arch) || !driver_loads(kLastOfCuda12, device)) return std::nullopt;
    command = "pip install nvidia-cuda-nvcc-cu12 && ";
  }
  return command;
}

}  // namespace

Cure find_cure(const Survey& survey, const std::vector<Verdict>& verdicts, Cured cured, const Rules& rules) {
  Cure cure;
  Verdicts concerned;
  Files files;
  for (const Verdict& verdict : verdicts) {
    const Files own = files_to_cure(survey, verdict, cured);
    cure.is_for_gpu.push_back(!own.empty());
    if (!own.empty()) concerned.push_back(&verdict);
    files.insert(own.begin(), own.end());
  }
  if (files.empty()) return cure;

  const std::optional<std::string> installation = installation_for(concerned, rules);
  Files to_warm;
  Files to_retarget;
  bool leaves_gaps = false;
  for (const size_t number : files) {
    const Survey::File& file = survey.files[number];
    const auto has_compiles = [&](bool by_kpack) {
      return std::ranges::any_of(concerned, [&](const Verdict* verdict) {
        return std::ranges::any_of(modules_of(file, *verdict), [&](const ModuleVerdict& module) {
          return module.needs_compiler() && module.is_loaded_by_kpack == by_kpack;
        });
      });
    };
    if (has_compiles(true) && installation) to_warm.insert(number);
    if (!has_compiles(false)) continue;
    const Prospect prospect = prospect_of(survey, file, concerned);
    const bool can_write = is_one_named_file(survey, {number}) || could_write_in(parent_path(file.path));
    if (prospect.helps && can_write && installation) {
      to_retarget.insert(number);
      leaves_gaps = leaves_gaps || prospect.leaves_gaps;
    } else {
      cure.uncured_files.push_back(number);
    }
  }
  if (!cure.uncured_files.empty() && survey.program && kHasAdapter) {
    cure.uncured_files.clear();
    cure.command = cat("kpack run -- ", has_folder(*survey.program) ? "" : "./", shell_path(*survey.program));
    return cure;
  }

  std::vector<std::string> commands;
  if (!to_retarget.empty()) {
    const bool is_copied = is_one_named_file(survey, to_retarget);
    // A wheel's other libraries are rewritten with it.
    const bool has_others =
        std::ranges::any_of(to_retarget, [&](size_t i) { return survey.files[i].name != survey.files[i].path; }) &&
        to_retarget.size() < survey.files.size();
    commands.push_back(cat("kpack retarget ",
                           is_copied ? paths_of(survey, to_retarget) : inputs_in_place(survey, to_retarget, concerned),
                           device_flags(concerned), is_copied ? " -o fixed/" : " --in-place",
                           leaves_gaps || has_others ? " --allow-gaps" : ""));
  }
  if (!to_warm.empty())
    commands.push_back(cat("kpack warm ", paths_of(survey, to_warm), survey.program ? " --no-libraries" : "",
                           device_flags(concerned)));
  if (!commands.empty()) cure.command = *installation + join(commands, " && ");
  return cure;
}

}  // namespace kpk::ops
