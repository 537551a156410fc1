#include <map>

#include "commands.hpp"
#include "output.hpp"
#include "package/spelling.hpp"

namespace kpk::tool {
namespace {

using ops::Inspection;
using ops::KernelReport;
using ops::ModuleReport;

Json kernel_json(const Module& module, const std::string& name, const KernelReport& kernel) {
  Json resources = Json::array();
  for (const auto& [arch, used] : kernel.resources) {
    resources.push_back({{"arch", arch.sm_name()},
                         {"registers", used.registers},
                         {"spills", or_null(used.spills)},
                         {"stack_bytes", used.stack_bytes},
                         {"shared_bytes", used.shared_bytes}});
  }
  return {{"name", name},
          {"demangled", demangle(name)},
          {"module", module.name},
          {"unit", kernel.unit != 0 ? Json(kernel.unit) : Json()},
          {"resources", resources}};
}

Json module_json(const Module& module, const ModuleReport& report) {
  Json images = Json::array();
  for (const Image& image : module.images) {
    images.push_back({{"arch", image.name()},
                      {"bytes", image.code.size},
                      {"stored_bytes", image.code.stored.view.size()},
                      {"options", image.options}});
  }
  Json reasons = Json::array();
  for (const auto& [unit, reason] : report.reasons) reasons.push_back({{"unit", unit}, {"reason", reason}});
  Json json{{"name", module.name},
            {"kernel_count", module.kernels.size()},
            {"unit_count", report.unit_count},
            {"images", images},
            {"large_units", reasons}};
  if (report.route) json["route"] = route_name(*report.route);
  return json;
}

void print_kernels(const Module& module, const ModuleReport& report) {
  print(cat('\n', printable(module.name), ": ", count_of(report.kernels.size(), "kernel"), ", ",
            count_of(report.unit_count, "unit"), report.route ? cat(", ", route_name(*report.route)) : ""));
  std::multimap<size_t, const decltype(report.kernels)::value_type*> by_unit;
  for (const auto& entry : report.kernels) by_unit.emplace(entry.second.unit, &entry);

  std::vector<Row> rows{{"unit", "arch", "registers", "spills", "stack", "shared", "kernel"}};
  for (const auto& [unit, entry] : by_unit) {
    const size_t first = rows.size();
    for (const auto& [arch, used] : entry->second.resources) {
      rows.push_back({"", arch.sm_name(), cat(used.registers), used.spills ? cat(*used.spills) : "?",
                      cat(used.stack_bytes), cat(used.shared_bytes), ""});
    }
    if (rows.size() == first) rows.push_back({"", "-", "-", "-", "-", "-", ""});
    rows[first].front() = unit != 0 ? cat(unit) : "-";
    rows[first].back() = demangle(entry->first);
  }
  print_table(rows, "rlrrrrl");
  for (const auto& [unit, reason] : report.reasons) print(cat("  Unit ", unit, ": ", reason, '.'));
}

void print_files(const ops::Survey& survey) {
  std::vector<std::pair<size_t, size_t>> counts(survey.files.size());
  for (size_t i = 0; i < survey.places.size(); ++i) {
    ++counts[survey.places[i].file].first;
    counts[survey.places[i].file].second += survey.contents.modules[i].kernels.size();
  }
  std::vector<Row> rows{{"modules", "kernels", "size", "file"}};
  for (size_t i = 0; i < counts.size(); ++i)
    rows.push_back({cat(counts[i].first), cat(counts[i].second), format_size(survey.files[i].bytes.view.size()),
                    survey.files[i].name});
  print_table(rows, "rrrl");
  print("");
}

void print_images(const std::vector<ops::ImageTotals>& totals) {
  std::vector<Row> rows{{"image", "modules", "size", "stored"}};
  for (const ops::ImageTotals& sums : totals) {
    rows.push_back({sums.name, cat(sums.modules), format_size(sums.bytes), format_size(sums.stored_bytes)});
  }
  print_table(rows, "lrrr");
}

void print_routes(const std::vector<ModuleReport>& reports, const Device& device) {
  std::map<Route, size_t> counts;
  for (const ModuleReport& report : reports) ++counts[report.route.value_or(Route::kNone)];
  std::vector<std::string> parts;
  for (const auto& [route, count] : counts)
    parts.push_back(cat(count_of(count, "module"), " by route ", route_name(route)));
  print(cat("\nOn ", device.describe(), ": ", join(parts, ", ")));
}

Json inspection_json(const Inspection& inspection, bool with_kernels, const std::vector<std::string>& unread) {
  Json json{{"module_count", inspection.modules.size()},
            {"kernel_count", inspection.kernel_count},
            {"unit_count", inspection.unit_count},
            {"archs", Json::array()},
            {"bytes", inspection.bytes},
            {"profile_size", inspection.profile_size},
            {"modules", Json::array()},
            {"unread", unread}};
  for (const ops::ImageTotals& totals : inspection.images) json["archs"].push_back(totals.name);
  if (with_kernels) json["kernels"] = Json::array();
  for (size_t i = 0; i < inspection.modules.size(); ++i) {
    const Module& module = inspection.survey.contents.modules[i];
    json["modules"].push_back(module_json(module, inspection.modules[i]));
    json["modules"].back()["file"] = inspection.survey.file_of(i).name;
    if (!with_kernels) continue;
    for (const auto& [name, kernel] : inspection.modules[i].kernels)
      json["kernels"].push_back(kernel_json(module, name, kernel));
  }
  return json;
}

void print_inspection(const InspectCommand& command, const Inspection& inspection) {
  const ops::Survey& survey = inspection.survey;
  print(cat(ops::describe_paths(command.paths), ": ",
            survey.files.size() > 1 ? count_of(survey.files.size(), "file") + ", " : "", format_size(inspection.bytes),
            ", ", count_of(inspection.modules.size(), "module"), ", ", count_of(inspection.kernel_count, "kernel"),
            ", ", count_of(inspection.unit_count, "unit"),
            inspection.profile_size > 0 ? cat(", a profile of ", count_of(inspection.profile_size, "name")) : "",
            '\n'));
  if (survey.files.size() > 1) print_files(survey);
  print_images(inspection.images);
  if (inspection.device) print_routes(inspection.modules, *inspection.device);
  for (size_t i = 0; command.kernels && i < inspection.modules.size(); ++i) {
    if (!inspection.modules[i].kernels.empty()) print_kernels(survey.contents.modules[i], inspection.modules[i]);
  }
}

}  // namespace

int run(const InspectCommand& command) {
  const Inspection inspection = ops::inspect(command, user_settings(), visible_steps());
  const std::vector<std::string> unread = print_omissions(inspection.survey.omissions);
  if (command.json) {
    print_json(inspection_json(inspection, command.kernels, unread));
  } else {
    print_inspection(command, inspection);
  }
  return unread.empty() ? kSuccess : kFailure;
}

}  // namespace kpk::tool
