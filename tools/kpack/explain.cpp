#include <algorithm>

#include "arch/catalogue.hpp"
#include "ops/verdict.hpp"

namespace kpk::tool {
namespace {

/// What a reader should know beyond the route.
std::vector<std::string> remarks_on(const Survey& survey, size_t index, const Device& device, const Rules& rules) {
  const Module& module = survey.contents.modules[index];
  const Choice choice = choose_route(module, device, rules);
  std::vector<std::string> remarks;
  if (choice.route == Route::kNone) remarks.push_back(explain_gap(survey, index, device, rules));
  if (const auto warning = old_ptx_warning(module, device, choice))
    remarks.push_back(cat(printable(module.name), ' ', *warning));
  if (choice.compiles() && choose_route(module, device, {.compiler = CompilerKind::kDriver}).route == Route::kNone) {
    remarks.push_back(cat(printable(module.name), " does not run without kpack: its PTX ",
                          format_version(choice.image->version), " is too new for this driver"));
  }
  if (choice.compiles() && choice.image->needs_link() && choice.image->version < kIsaOfCuda12) {
    remarks.push_back(cat(printable(module.name), " is a device link for CUDA 11. If it has variables, a runtime that ",
                          "loads eagerly, as all before 11.7 do, waits for the link at every cold start"));
  }
  if (choice.compiles() && choice.image->version < kIsaOfCuda11 && survey.places[index].storage == Storage::kFatbin) {
    remarks.push_back(cat(printable(module.name), " has the PTX of CUDA 10 or older. 'kpack run' cannot reach such a ",
                          "runtime, and leaves its modules to the driver"));
  }
  return remarks;
}

/// Modules of one file that fare alike, as nearly all of a library's hundreds do.
struct Group {
  size_t file;
  Route route;
  std::string image;
  std::string reason;

  auto operator<=>(const Group&) const = default;
};
using Groups = std::map<Group, std::vector<size_t>>;

Groups group_modules(const Survey& survey, const Device& device, const Rules& rules) {
  Groups groups;
  for (size_t i = 0; i < survey.places.size(); ++i) {
    const Module& module = survey.contents.modules[i];
    const Choice choice = choose_route(module, device, rules);
    groups[{survey.places[i].file, choice.route, choice.image != nullptr ? choice.image->name() : "-",
            survey.is_for_other_gpus(i, device, rules) ? "for other GPUs, and probably never loaded"
                                                       : explain_choice(module, device, rules)}]
        .push_back(i);
  }
  return groups;
}

void print_routes(const Survey& survey, const Groups& groups, const ColdStart& start, bool is_long) {
  const bool names_modules = is_long || survey.places.size() <= kMostAlikeRows;
  std::vector<Row> rows{{names_modules ? "module" : "modules", "route", "image", "units", "compile", "why"}};
  std::optional<size_t> file;
  const auto flush = [&] {
    if (survey.files.size() > 1) print(cat(printable(survey.files[*file].name), ':'));
    print_table(rows, names_modules ? "lllrrl" : "rllrrl");
    rows.resize(1);
  };
  for (const auto& [group, members] : groups) {
    if (file && file != group.file) flush();
    file = group.file;
    const auto add_row = [&, &group = group](const std::string& name, const Cost& cost) {
      rows.push_back({name, route_name(group.route), group.image, cost.units > 0 ? cat(cost.units) : "-",
                      cost.units > 0 ? format_duration(Seconds(cost.cpu_seconds)) : "-", group.reason});
    };
    Cost sum;
    for (const size_t i : members) {
      sum.add(start.by_module[i]);
      if (names_modules) add_row(survey.contents.modules[i].name, start.by_module[i]);
    }
    if (!names_modules) add_row(cat(members.size()), sum);
  }
  if (file) flush();
}

/// Of each group's first module that has any.
void print_remarks(const Survey& survey, const Groups& groups, const Device& device, const Rules& rules) {
  const auto has_remarks = [&](size_t i) {
    return !survey.is_for_other_gpus(i, device, rules) && !remarks_on(survey, i, device, rules).empty();
  };
  for (const auto& [group, members] : groups) {
    const auto first = std::ranges::find_if(members, has_remarks);
    if (first == members.end()) continue;
    const auto others = static_cast<size_t>(std::ranges::count_if(members, has_remarks)) - 1;
    print(cat('\n', join(remarks_on(survey, *first, device, rules), "\n"),
              others > 0 ? cat("\n(and ", count_of(others, "more module"), ')') : ""));
  }
}

/// Leaves out the files in which every module has SASS, and says how many those are.
size_t drop_quiet_files(Groups& groups) {
  std::set<size_t> all;
  std::set<size_t> notable;
  for (const auto& [group, members] : groups) {
    all.insert(group.file);
    if (group.route != Route::kExactSass && group.route != Route::kCompatibleSass) notable.insert(group.file);
  }
  if (all.size() <= kMostAlikeRows) return 0;
  std::erase_if(groups, [&](const auto& entry) { return !notable.contains(entry.first.file); });
  return all.size() - notable.size();
}

void print_cold_start(const ColdStart& start, unsigned jobs, bool has_profile) {
  const auto time = [](double seconds) { return format_duration(Seconds(seconds)); };
  if (start.all.units == 0) return;
  print(cat("\nA cold start with kpack and ", count_of(jobs, "worker"), ':'));
  if (has_profile)
    print(cat("  the profile's ", count_of(start.profiled.units, "unit"), ": about ",
              time(start.profiled.wall_seconds(jobs))));
  print(cat("  any one kernel: at most about ", time(start.all.longest_seconds)));
  print(cat("  all ", count_of(start.all.units, "unit"), ": about ", time(start.all.wall_seconds(jobs)), " (",
            time(start.all.cpu_seconds), " of one core)"));
}

Json cost_json(const Cost& cost, unsigned jobs) {
  return {{"units", cost.units},
          {"cpu_seconds", cost.cpu_seconds},
          {"longest_seconds", cost.longest_seconds},
          {"wall_seconds", cost.wall_seconds(jobs)}};
}

Json module_json(const Survey& survey, size_t index, const Device& device, const Rules& rules, const Cost& cost) {
  const Module& module = survey.contents.modules[index];
  const Choice choice = choose_route(module, device, rules);
  return {{"name", module.name},
          {"file", survey.file_of(index).name},
          {"device", device.arch.sm_name()},
          {"route", route_name(choice.route)},
          {"image", choice.image != nullptr ? Json(choice.image->name()) : Json()},
          {"reason", explain_choice(module, device, rules)},
          {"remarks", remarks_on(survey, index, device, rules)},
          {"units", cost.units},
          {"cpu_seconds", cost.cpu_seconds}};
}

}  // namespace

int run(const ExplainCommand& command) {
  Settings given = read_settings(Settings::talkative());
  given.cache_disabled = true;
  Loader loader(std::move(given));
  const Settings& settings = loader.settings();
  Survey survey = survey_paths(command.paths, loader.log(), Follow::kLibrariesToo);
  const std::vector<Device> devices = given_or_local_devices(command.device);
  const unsigned jobs = settings.budget.jobs;
  note_toolkits(survey.contents, devices, jobs);
  const Profile profile =
      command.profiles.empty() ? parse_profile(survey.contents.profile) : read_profiles(command.profiles);

  Json json{{"modules", Json::array()}, {"devices", Json::array()}};
  std::vector<ColdStart> starts;
  for (const Device& device : devices) {
    const ColdStart& start = starts.emplace_back(estimate_cold_start(loader, survey.contents.modules, device, profile));
    const Verdict verdict = judge(survey, describe_paths(command.paths), device, command.device, settings, start);
    if (!command.json) print(verdict.line);
    json["devices"].push_back({{"device", device.arch.sm_name()},
                               {"all", cost_json(start.all, jobs)},
                               {"profile", profile.empty() ? Json() : cost_json(start.profiled, jobs)}});
    json["devices"].back().update(verdict.json);
    for (size_t i = 0; command.json && i < survey.places.size(); ++i)
      json["modules"].push_back(module_json(survey, i, device, settings.rules, start.by_module[i]));
  }
  for (size_t i = 0; !command.json && i < devices.size(); ++i) {
    print(devices.size() > 1 ? cat("\nOn ", devices[i].describe(), '\n') : "");
    Groups groups = group_modules(survey, devices[i], settings.rules);
    const size_t quiet = command.is_long ? 0 : drop_quiet_files(groups);
    print_routes(survey, groups, starts[i], command.is_long);
    if (quiet > 0) print(cat("Every module has SASS in ", count_of(quiet, "file"), " that only --long lists."));
    print_remarks(survey, groups, devices[i], settings.rules);
    print_cold_start(starts[i], jobs, !profile.empty());
  }
  json["unread"] = report_unread(survey, loader.log());
  if (command.json) print_json(json);
  return survey.unread.empty() ? kSuccess : kFailure;
}

}  // namespace kpk::tool
