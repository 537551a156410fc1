#include <algorithm>

#include "commands.hpp"
#include "output.hpp"

namespace kpk::tool {
namespace {

using ops::ColdStart;
using ops::Cost;
using ops::DeviceExplanation;
using ops::ModuleRoute;
using ops::Survey;

/// Modules of one file that fare alike, as nearly all of a library's hundreds do.
struct Group {
  size_t file;
  Route route;
  std::string image;
  std::string reason;

  auto operator<=>(const Group&) const = default;
};
using Groups = std::map<Group, std::vector<size_t>>;

Groups group_modules(const Survey& survey, const std::vector<ModuleRoute>& modules) {
  Groups groups;
  for (size_t i = 0; i < modules.size(); ++i) {
    const ModuleRoute& module = modules[i];
    const std::string reason = module.is_for_other_gpus ? "for other GPUs, and probably never loaded" : module.reason;
    groups[{survey.places[i].file, module.route, module.image.value_or("-"), reason}].push_back(i);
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
void print_remarks(const Groups& groups, const std::vector<ModuleRoute>& modules) {
  const auto has_remarks = [&](size_t i) { return !modules[i].is_for_other_gpus && !modules[i].remarks.empty(); };
  for (const auto& [group, members] : groups) {
    const auto first = std::ranges::find_if(members, has_remarks);
    if (first == members.end()) continue;
    const auto others = static_cast<size_t>(std::ranges::count_if(members, has_remarks)) - 1;
    print(cat('\n', join(modules[*first].remarks, "\n"),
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

const char* name_of(ops::Verdict::Kind kind) {
  using enum ops::Verdict::Kind;
  switch (kind) {
    case kRunsAtOnce:
      return "runs-at-once";
    case kStalls:
      return "stalls";
    case kCannotRun:
      return "cannot-run";
    case kUnknown:
      break;
  }
  return "unknown";
}

std::string headline(const ops::Paths& paths, const DeviceExplanation& one) {
  const uint32_t driver = one.device.driver_version;
  return cat(ops::describe_paths(paths), " on ", one.device.describe(),
             driver != 0 ? ", with a driver for CUDA " + format_version(driver) : "", ": ", one.verdict.summary);
}

Json stall_json(const std::optional<ops::Stall>& stall) {
  if (!stall) return nullptr;
  return {{"least", stall->least}, {"likely", stall->likely}, {"most", stall->most}};
}

Json explanation_json(const ops::Paths& paths, const ops::Explanation& explanation) {
  const Survey& survey = explanation.survey;
  Json json{{"modules", Json::array()}, {"devices", Json::array()}};
  for (const DeviceExplanation& one : explanation.devices) {
    json["devices"].push_back(
        {{"device", one.device.arch.sm_name()},
         {"all", cost_json(one.start.all, explanation.jobs)},
         {"profile", explanation.has_profile ? cost_json(one.start.profiled, explanation.jobs) : Json()},
         {"verdict", name_of(one.verdict.kind)},
         {"summary", headline(paths, one)},
         {"driver_seconds", stall_json(one.verdict.driver_stall)},
         {"cure", or_null(one.verdict.cure)}});
    for (size_t i = 0; i < one.modules.size(); ++i) {
      json["modules"].push_back({{"name", survey.contents.modules[i].name},
                                 {"file", survey.file_of(i).name},
                                 {"device", one.device.arch.sm_name()},
                                 {"route", route_name(one.modules[i].route)},
                                 {"image", or_null(one.modules[i].image)},
                                 {"reason", one.modules[i].reason},
                                 {"remarks", one.modules[i].remarks},
                                 {"units", one.start.by_module[i].units},
                                 {"cpu_seconds", one.start.by_module[i].cpu_seconds}});
    }
  }
  return json;
}

void print_explanation(const ExplainCommand& command, const ops::Explanation& explanation) {
  for (const DeviceExplanation& one : explanation.devices) print(headline(command.paths, one));
  for (const DeviceExplanation& one : explanation.devices) {
    print(explanation.devices.size() > 1 ? cat("\nOn ", one.device.describe(), '\n') : "");
    Groups groups = group_modules(explanation.survey, one.modules);
    const size_t quiet = command.is_long ? 0 : drop_quiet_files(groups);
    print_routes(explanation.survey, groups, one.start, command.is_long);
    if (quiet > 0) print(cat("Every module has SASS in ", count_of(quiet, "file"), " that only --long lists."));
    print_remarks(groups, one.modules);
    print_cold_start(one.start, explanation.jobs, explanation.has_profile);
  }
}

}  // namespace

int run(const ExplainCommand& command) {
  const ops::Explanation explanation = ops::explain(command, user_settings(), visible_steps());
  if (!command.json) print_explanation(command, explanation);
  const std::vector<std::string> unread = print_omissions(explanation.survey.omissions);
  if (command.json) {
    Json json = explanation_json(command.paths, explanation);
    json["unread"] = unread;
    print_json(json);
  }
  return unread.empty() ? kSuccess : kFailure;
}

}  // namespace kpk::tool
