#include <map>

#include "commands.hpp"
#include "output.hpp"

namespace kpk::tool {
namespace {

/// One line for each file, GPU and reason.
std::vector<std::string> describe_gaps(const std::vector<ops::Gap>& gaps) {
  std::map<std::tuple<std::string, Arch, std::string>, std::vector<std::string>> alike;
  for (const ops::Gap& gap : gaps) alike[{gap.file, gap.device, gap.reason}].push_back(gap.module);
  std::vector<std::string> lines;
  for (const auto& [key, modules] : alike) {
    const auto& [file, device, reason] = key;
    const std::string which =
        modules.size() > kMostAlikeRows ? cat(modules[0], " and ", modules.size() - 1, " more") : join(modules, ", ");
    lines.push_back(cat(printable(file), ": no SASS for ", device.sm_name(), " in ", printable(which), ": ", reason));
  }
  return lines;
}

Json retarget_json(const ops::RetargetResult& result) {
  Json files = Json::array();
  for (const ops::RetargetedFile& file : result.files) {
    files.push_back({{"name", file.name},
                     {"modules", file.modules},
                     {"added", file.added},
                     {"dropped", file.dropped},
                     {"repacked", file.repacked}});
  }
  Json gaps = Json::array();
  for (const ops::Gap& gap : result.gaps) {
    gaps.push_back(
        {{"file", gap.file}, {"module", gap.module}, {"device", gap.device.sm_name()}, {"reason", gap.reason}});
  }
  return {{"ok", result.output.has_value()},
          {"output", or_null(result.output)},
          {"compiled", result.compiled},
          {"cached", result.cached},
          {"driver", result.driver != 0 ? Json(format_version(result.driver)) : Json()},
          {"files", files},
          {"gaps", gaps},
          {"warnings", result.warnings}};
}

void print_changes(const ops::RetargetResult& result, const std::string& output, bool is_in_place) {
  std::vector<Row> rows{{"file", "modules", "images added", "dropped"}};
  for (const ops::RetargetedFile& file : result.files) {
    if (file.added + file.dropped + file.repacked > 0)
      rows.push_back({file.name, cat(file.modules), cat(file.added), cat(file.dropped)});
  }
  if (rows.size() == 1) {
    print_summary(is_in_place ? "There was nothing to add or drop."
                              : cat("Wrote ", output, ", the same as the input: there was nothing to add or drop."));
    return;
  }
  if (!is_quiet()) print_table(rows, "lrrr");
  print_summary(cat(is_in_place ? "Changed " : "Wrote ", printable(output), ": ", count_of(result.compiled, "image"),
                    " compiled, ", result.cached, " cached.",
                    result.driver != 0
                        ? cat(" On those GPUs it needs a driver for CUDA ", format_version(result.driver), " or later.")
                        : ""));
}

}  // namespace

int run(const RetargetCommand& command) {
  const ops::RetargetResult result = ops::retarget(command, user_settings(), visible_steps());
  for (const std::string& warning : result.warnings) print_warning(warning);
  if (result.output) {
    for (const std::string& line : describe_gaps(result.gaps)) print_warning(line);
  } else {
    for (const std::string& line : describe_gaps(result.gaps)) print_error(line);
    print_error("nothing has been written. Add --allow-gaps to do the rest.");
  }
  if (command.json) {
    print_json(retarget_json(result));
  } else if (result.output) {
    print_changes(result, *result.output, command.in_place);
  }
  return result.output ? kSuccess : kFailure;
}

}  // namespace kpk::tool
