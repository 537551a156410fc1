#include <algorithm>
#include <set>

#include "commands.hpp"
#include "ops/adapter_library.hpp"
#include "verdicts.hpp"

namespace kpk::tool {
namespace {

using ops::ColdStart;
using ops::Cost;
using ops::Explanation;
using ops::Survey;
using ops::Verdict;

/// Modules of one file that fare alike, as nearly all of a library's hundreds do.
struct Group {
  size_t file;
  Route route;
  std::string image;
  std::string reason;

  auto operator<=>(const Group&) const = default;
};
using Groups = std::map<Group, std::vector<size_t>>;

std::optional<std::string> image_of(const ops::ModuleVerdict& module) {
  return module.choice.image != nullptr ? std::optional(module.choice.image->name()) : std::nullopt;
}

Groups group_modules(const Explanation& explanation, const Verdict& verdict) {
  Groups groups;
  for (size_t i = 0; i < verdict.modules.size(); ++i) {
    const ops::ModuleVerdict& module = verdict.modules[i];
    groups[{explanation.survey.places[i].file, module.choice.route, image_of(module).value_or("-"),
            explanation.reason_for(verdict, i)}]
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
      sum.add(start.modules[i].all);
      if (names_modules) add_row(survey.contents.modules[i].name, start.modules[i].all);
    }
    if (!names_modules) add_row(cat(members.size()), sum);
  }
  if (file) flush();
}

/// Of each group's first module that has any.
void print_remarks(const Explanation& explanation, const Verdict& verdict, const Groups& groups) {
  const auto has_remarks = [&](size_t i) { return !explanation.remarks_on(verdict, i).empty(); };
  for (const auto& [group, members] : groups) {
    const auto first = std::ranges::find_if(members, has_remarks);
    if (first == members.end()) continue;
    const auto others = static_cast<size_t>(std::ranges::count_if(members, has_remarks)) - 1;
    print(cat('\n', join(explanation.remarks_on(verdict, *first), "\n"),
              others > 0 ? cat("\n(and ", count_of(others, "more module"), ')') : ""));
  }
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

std::string headline(const ops::Paths& paths, const Verdict& verdict) {
  const uint32_t driver = verdict.gpu.device.driver_version;
  return cat(ops::describe_paths(paths), " on ", verdict.gpu.name,
             driver != 0 ? ", with a driver for CUDA " + format_version(driver) : "", ": ", verdict.summary);
}

std::optional<std::string> cure_for(const Explanation& explanation, size_t gpu) {
  return explanation.cure.is_for_gpu[gpu] ? explanation.cure.command : std::nullopt;
}

/// A compile that is too slight to notice gets no cure on the screen.
std::string cure_text(const Explanation& explanation, size_t gpu) {
  const std::optional<std::string> cure = cure_for(explanation, gpu);
  return cure && explanation.verdicts[gpu].kind >= ops::Outlook::Kind::kStalls ? " Cure: " + *cure : "";
}

Json explanation_json(const ops::Paths& paths, const Explanation& explanation) {
  const Survey& survey = explanation.survey;
  Json json{{"modules", Json::array()}, {"devices", Json::array()}};
  for (size_t gpu = 0; gpu < explanation.verdicts.size(); ++gpu) {
    const Verdict& verdict = explanation.verdicts[gpu];
    const std::string device = verdict.gpu.device.arch.sm_name();
    json["devices"].push_back(
        {{"device", device},
         {"name", verdict.gpu.name},
         {"all", cost_json(verdict.start.all, explanation.jobs)},
         {"profile", explanation.has_profile ? cost_json(verdict.start.profiled, explanation.jobs) : Json()},
         {"verdict", verdict_name(verdict.kind)},
         {"summary", headline(paths, verdict) + cure_text(explanation, gpu)},
         {"driver_seconds", stall_json(verdict.driver_stall)},
         {"kpack_seconds", verdict.kpack_seconds},
         {"cure", or_null(cure_for(explanation, gpu))},
         {"libraries", libraries_json(survey, verdict)}});
    for (size_t i = 0; i < verdict.modules.size(); ++i) {
      json["modules"].push_back({{"name", survey.contents.modules[i].name},
                                 {"file", survey.file_of(i).name},
                                 {"device", device},
                                 {"route", route_name(verdict.modules[i].choice.route)},
                                 {"image", or_null(image_of(verdict.modules[i]))},
                                 {"reason", explanation.reason_for(verdict, i)},
                                 {"remarks", explanation.remarks_on(verdict, i)},
                                 {"units", verdict.start.modules[i].all.units},
                                 {"cpu_seconds", verdict.start.modules[i].all.cpu_seconds}});
    }
  }
  return json;
}

void print_uncured(const Explanation& explanation) {
  const auto is_bad = [](const Verdict& verdict) { return verdict.kind >= ops::Outlook::Kind::kStalls; };
  const std::vector<size_t>& files = explanation.cure.uncured_files;
  if (files.empty() || std::ranges::none_of(explanation.verdicts, is_bad)) return;
  const ops::Survey::File& first = explanation.survey.files[files[0]];
  const bool can_be_served = ops::kHasAdapter && !first.bytes.view.starts_with("MZ");
  print(cat("No command here can give SASS to ", ops::describe_library(first),
            files.size() > 1 ? cat(" and ", files.size() - 1, " more") : "", ". ",
            can_be_served ? "Start the program with 'kpack run', which compiles once and keeps the code."
                          : "Ask for a build with SASS for this GPU."));
}

void print_details(const Explanation& explanation, bool is_long) {
  for (const Verdict& verdict : explanation.verdicts) {
    print(explanation.verdicts.size() > 1 ? cat("\nOn ", verdict.gpu.name, '\n') : "");
    const Groups groups = group_modules(explanation, verdict);
    print_routes(explanation.survey, groups, verdict.start, is_long);
    print_remarks(explanation, verdict, groups);
    print_cold_start(verdict.start, explanation.jobs, explanation.has_profile);
  }
}

void print_explanation(const ExplainCommand& command, const Explanation& explanation) {
  const bool is_one_file = explanation.survey.files.size() == 1;
  std::string cure;
  for (size_t gpu = 0; gpu < explanation.verdicts.size(); ++gpu) {
    print(headline(command.paths, explanation.verdicts[gpu]) + (is_one_file ? cure_text(explanation, gpu) : ""));
    cure = std::max(cure, cure_text(explanation, gpu));
  }
  if (!is_one_file) {
    print("");
    print_libraries(explanation.survey, explanation.verdicts);
    print("");
  }
  print_advice(explanation.verdicts);
  print_uncured(explanation);
  if (!is_one_file && !cure.empty()) print(trim(cure));
  if (is_one_file || command.is_long) print_details(explanation, command.is_long);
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
