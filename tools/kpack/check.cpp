#include <map>
#include <set>

#include "commands.hpp"
#include "os/terminal.hpp"
#include "verdicts.hpp"

namespace kpk::tool {
namespace {

void print_coverage(const ops::CheckResult& result) {
  // The modules' labels, by their file and their cell for each device.
  std::map<std::pair<size_t, Row>, std::vector<std::string>> groups;
  for (size_t i = 0; i < result.coverage.size(); ++i) {
    Row cells;
    for (const ops::Coverage& one : result.coverage[i])
      cells.push_back(one.gap ? cat("GAP (", one.image, ')') : one.image);
    groups[{result.survey.places[i].file, cells}].push_back(result.survey.label_of(i));
  }
  std::vector<Row> rows{{"module"}};
  for (const ops::Verdict& verdict : result.verdicts) rows[0].push_back(verdict.gpu.name);
  for (const auto& [key, names] : groups) {
    const Row& cells = key.second;
    const std::vector<std::string> together{cat(names[0], " and ", names.size() - 1, " more")};
    for (const std::string& name : names.size() > kMostAlikeRows ? together : names) {
      rows.push_back({name});
      rows.back().insert(rows.back().end(), cells.begin(), cells.end());
    }
  }
  print_table(rows, std::string(result.verdicts.size() + 1, 'l'));
}

Json coverage_json(const ops::CheckResult& result, const std::vector<std::string>& unread) {
  Json json{{"ok", result.is_ok}, {"modules", Json::array()}, {"gaps", Json::array()},
            {"unread", unread},   {"stalls", result.stalls},  {"cure", or_null(result.cure)}};
  for (size_t i = 0; i < result.coverage.size(); ++i) {
    const std::string& module = result.survey.contents.modules[i].name;
    const std::string& file = result.survey.file_of(i).name;
    Json routes = Json::object();
    for (size_t d = 0; d < result.verdicts.size(); ++d) {
      const ops::Coverage& one = result.coverage[i][d];
      const std::string device = result.verdicts[d].gpu.device.arch.sm_name();
      routes[device] = route_name(one.route);
      if (one.gap)
        json["gaps"].push_back({{"module", module}, {"file", file}, {"device", device}, {"reason", *one.gap}});
    }
    json["modules"].push_back({{"name", module}, {"file", file}, {"routes", routes}});
  }
  return json;
}

/// The table shows every gap, and one reason for each GPU is enough to read.
std::vector<Error> first_gaps(const ops::CheckResult& result) {
  std::vector<Error> errors;
  std::set<size_t> explained;
  for (const std::vector<ops::Coverage>& module : result.coverage) {
    for (size_t d = 0; d < module.size(); ++d) {
      const std::optional<std::string>& gap = module[d].gap;
      if (gap && explained.insert(d).second) errors.emplace_back(ErrorKind::kNoImage, *gap);
    }
  }
  return errors;
}

}  // namespace

int run(const CheckCommand& command) {
  const ops::CheckResult result = ops::check(command, user_settings(), visible_steps());
  const std::vector<std::string> unread = print_omissions(result.survey.omissions);
  if (command.json) {
    print_json(coverage_json(result, unread));
  } else if (result.survey.files.size() > kMostAlikeRows) {
    print_libraries(result.survey, result.verdicts);
  } else {
    print_coverage(result);
  }
  print_errors(first_gaps(result));
  for (const std::string& stall : result.stalls) print_error(stall);
  if (result.cure) print_line("Cure: " + *result.cure);
  return result.is_ok ? kSuccess : kFailure;
}

}  // namespace kpk::tool
