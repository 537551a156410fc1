#include <algorithm>
#include <map>
#include <set>

#include "commands.hpp"
#include "input.hpp"
#include "loader/route.hpp"
#include "output.hpp"

namespace kpk::tool {
namespace {

/// Why the module counts as a gap on the device, or nothing.
std::optional<std::string> gap_of(const Module& module, const Device& device, bool needs_sass) {
  const Choice choice = choose_route(module, device, {});
  if (choice.route == Route::kNone) return explain_no_route(module, device, {});
  if (const Image* const opaque = module.opaque_image()) {
    return cat(printable(module.name), " holds ", describe_unreadable(*opaque),
               ", so kpack cannot tell whether it runs on ", device.describe(),
               ".\nTry it on that GPU, or build it with only SASS and PTX.");
  }
  if (!needs_sass || !choice.compiles()) return std::nullopt;
  return cat(printable(module.name), " has no SASS for ", device.describe(), ", and would be compiled from ",
             choice.image->name(), ".\nAdd ", device.arch.sm_name(), " to its architectures.");
}

void print_coverage(const std::vector<Device>& devices, const std::map<Row, std::vector<std::string>>& groups) {
  std::vector<Row> rows{{"module"}};
  for (const Device& device : devices) rows[0].push_back(device.arch.sm_name());
  for (const auto& [cells, names] : groups) {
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
  Contents contents = Input(command.file, Log(settings.log_level)).contents;
  note_toolkits(contents, devices, settings.budget.jobs);

  std::map<Row, std::vector<std::string>> groups;
  std::vector<Error> errors;
  std::set<Arch> explained;
  Json json{{"ok", true}, {"modules", Json::array()}, {"gaps", Json::array()}};
  for (const Module& module : contents.modules) {
    Row cells;
    Json routes = Json::object();
    for (const Device& device : devices) {
      const Choice choice = choose_route(module, device, {});
      const std::optional<std::string> gap = gap_of(module, device, !command.require.empty());
      const std::string image = choice.image != nullptr ? choice.image->name() : "none";
      cells.push_back(gap ? cat("GAP (", image, ')') : image);
      routes[device.arch.sm_name()] = route_name(choice.route);
      if (!gap) continue;
      // The table shows them all, and one reason for each GPU is enough to read.
      if (explained.insert(device.arch).second) errors.emplace_back(ErrorKind::kNoImage, *gap);
      json["gaps"].push_back({{"module", module.name}, {"device", device.arch.sm_name()}, {"reason", *gap}});
    }
    groups[cells].push_back(module.name);
    json["modules"].push_back({{"name", module.name}, {"routes", routes}});
  }
  json["ok"] = errors.empty();
  command.json ? print_json(json) : print_coverage(devices, groups);
  print_errors(errors);
  return errors.empty() ? kSuccess : kFailure;
}

}  // namespace kpk::tool
