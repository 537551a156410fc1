#include <algorithm>
#include <map>
#include <set>

#include "ops/verdict.hpp"
#include "os/open_log.hpp"

namespace kpk::tool {
namespace {

/// Why the module counts as a gap on the device, or nothing.
std::optional<std::string> gap_of(const Survey& survey, size_t index, const Device& device,
                                  const CheckCommand& command) {
  const Module& module = survey.contents.modules[index];
  const Survey::File& file = survey.file_of(index);
  if (const auto reason = why_not_host(file, device, command.device)) return *reason + ".\nUse its build for aarch64.";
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
  if (command.require.empty() || !choice.compiles()) return std::nullopt;
  return cat(name, " has no SASS for ", device.describe(), ", and would be compiled from ", choice.image->name(), ".\n",
             is_fatbin(survey.places[index].storage) ? "Cure: " + cure_for(survey, index, device)
                                                     : cat("Add ", device.arch.sm_name(), " to its architectures."));
}

/// The modules, by their file and their cell for each device.
using Coverage = std::map<std::pair<size_t, Row>, std::vector<std::string>>;

void print_coverage(const std::vector<Device>& devices, const Coverage& groups) {
  std::vector<Row> rows{{"module"}};
  for (const Device& device : devices) rows[0].push_back(device.arch.sm_name());
  for (const auto& [key, names] : groups) {
    const Row& cells = key.second;
    const std::vector<std::string> together{cat(names[0], " and ", names.size() - 1, " more")};
    for (const std::string& name : names.size() > kMostAlikeRows ? together : names) {
      rows.push_back({name});
      rows.back().insert(rows.back().end(), cells.begin(), cells.end());
    }
  }
  print_table(rows, std::string(devices.size() + 1, 'l'));
}

}  // namespace

// A release gate must not depend on the machine's KPACK_POLICY or KPACK_COMPILER, so the default rules apply.
int run(const CheckCommand& command) {
  const Settings settings = read_settings(Settings::talkative());
  const std::vector<Device> devices = assumed_devices(command.device);
  if (devices.empty())
    fail(ErrorKind::kInvalidArgument, "--device is empty; list the GPUs to cover, as in sm_80,sm_90");
  const Log log = open_log(settings.log_level);
  Survey survey = survey_paths(command.paths, log);
  std::ranges::move(std::exchange(survey.missing, {}), std::back_inserter(survey.unread));
  note_toolkits(survey.contents, devices, settings.budget.jobs);

  Coverage groups;
  std::vector<Error> errors;
  std::set<Arch> explained;
  Json json{{"ok", true}, {"modules", Json::array()}, {"gaps", Json::array()}};
  for (size_t i = 0; i < survey.places.size(); ++i) {
    const Module& module = survey.contents.modules[i];
    const std::string& file = survey.file_of(i).name;
    Row cells;
    Json routes = Json::object();
    for (const Device& device : devices) {
      const Choice choice = choose_route(module, device, {});
      const std::optional<std::string> gap = gap_of(survey, i, device, command);
      const std::string image = choice.image != nullptr ? choice.image->name() : "none";
      cells.push_back(gap ? cat("GAP (", image, ')') : image);
      routes[device.arch.sm_name()] = route_name(choice.route);
      if (!gap) continue;
      // The table shows them all, and one reason for each GPU is enough to read.
      if (explained.insert(device.arch).second) errors.emplace_back(ErrorKind::kNoImage, *gap);
      json["gaps"].push_back(
          {{"module", module.name}, {"file", file}, {"device", device.arch.sm_name()}, {"reason", *gap}});
    }
    groups[{survey.places[i].file, cells}].push_back(survey.label_of(i));
    json["modules"].push_back({{"name", module.name}, {"file", file}, {"routes", routes}});
  }
  const bool is_ok = errors.empty() && survey.unread.empty();
  json["ok"] = is_ok;
  json["unread"] = report_unread(survey, log);
  command.json ? print_json(json) : print_coverage(devices, groups);
  print_errors(errors);
  return is_ok ? kSuccess : kFailure;
}

}  // namespace kpk::tool
