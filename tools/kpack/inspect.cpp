#include <algorithm>
#include <map>

#include "loader/package.hpp"
#include "ops/survey.hpp"
#include "os/thread.hpp"
#include "output.hpp"
#include "package/spelling.hpp"

namespace kpk::tool {
namespace {

struct KernelReport {
  size_t unit = 0;  ///< From 1, within the module.
  std::vector<std::pair<Arch, KernelResources>> resources;
};

struct ModuleReport {
  const Module* module = nullptr;
  std::optional<Choice> choice;  ///< Given a device.
  size_t unit_count = 0;
  std::map<std::string, KernelReport> kernels;
  std::vector<std::pair<size_t, std::string>> reasons;  ///< Why a unit is larger than one kernel.
};

struct ImageTotals {
  size_t modules = 0;
  uint64_t bytes = 0;
  uint64_t stored_bytes = 0;
};
using Totals = std::vector<std::pair<std::string, ImageTotals>>;

Totals total_images(const Contents& contents) {
  std::map<std::tuple<Image::Kind, Arch, std::string>, ImageTotals> sorted;
  for (const Module& module : contents.modules) {
    for (const Image& image : module.images) {
      ImageTotals& totals = sorted[{image.kind, image.arch, image.name()}];
      ++totals.modules;
      totals.bytes += image.code.size;
      totals.stored_bytes += image.code.stored.view.size();
    }
  }
  Totals totals;
  for (const auto& [key, sums] : sorted) totals.emplace_back(std::get<std::string>(key), sums);
  return totals;
}

/// The PTX that the device would get if it had no SASS, or else the newest.
const Image* ptx_to_show(const Module& module, const Device* device) {
  if (module.opaque_image() != nullptr) return nullptr;
  if (const Image* image = device != nullptr ? choose_route(module, *device, {Policy::kPtx}).image : nullptr)
    return image;
  const Image* newest = nullptr;
  for (const Image& image : module.images) {
    if (image.is_ptx() && image.is_known() && (newest == nullptr || image.arch > newest->arch)) newest = &image;
  }
  return newest;
}

void add_units(ModuleReport& report, Loader& loader, const Device* device) {
  const Image* const image = ptx_to_show(*report.module, device);
  const ptx::Plan plan =
      image != nullptr ? loader.plan_for(*image) : ptx::Plan{.units = {{.kernels = report.module->kernels}}};
  report.unit_count = plan.unit_count();
  for (size_t i = 0; i < report.unit_count; ++i) {
    for (const std::string& name : plan.units[i].kernels) report.kernels[name].unit = i + 1;
    if (!plan.units[i].reason.empty()) report.reasons.emplace_back(i + 1, plan.units[i].reason);
  }
}

void add_stored_resources(ModuleReport& report) {
  for (const Image& image : report.module->images) {
    if (image.is_ptx() || !image.is_known() || (report.choice && report.choice->image != &image)) continue;
    for (CubinKernel& kernel : read_cubin(image.code.read()).kernels) {
      report.kernels[kernel.name].resources.emplace_back(image.arch, std::move(kernel.resources));
    }
  }
}

void add_compiled_resources(ModuleReport& report, const RoutedModule& routed) {
  for (size_t unit = 0; unit < routed.plan()->unit_count(); ++unit) {
    const Cubin cubin = *wait_for_code(routed.workspace().engine(), routed.recipes(unit)).cubin;
    for (const std::string& name : routed.plan()->units[unit].kernels) {
      const CubinKernel* const kernel = cubin.find_kernel(routed.compiled_name(name));
      if (kernel != nullptr) report.kernels[name].resources.emplace_back(cubin.arch, kernel->resources);
    }
  }
}

std::vector<ModuleReport> study(Package& package, const Device* device, bool with_resources) {
  const std::vector<Module>& modules = package.contents().modules;
  std::vector<ModuleReport> reports(modules.size());
  parallel_for(modules.size(), scans_at_once(modules, package.loader().settings().budget), [&](size_t i) {
    reports[i].module = &modules[i];
    if (device != nullptr) reports[i].choice = choose_route(modules[i], *device, package.loader().settings().rules);
    with_context(printable(modules[i].name), [&] {
      add_units(reports[i], package.loader(), device);
      if (with_resources) add_stored_resources(reports[i]);
    });
  });
  if (device == nullptr || !with_resources) return reports;

  const auto warmup = package.warm_up(package.select({.rest = Priority::kNeeded}, *device));
  warmup->wait(Goal::kDone);
  warmup->throw_errors(Goal::kDone);
  for (size_t i = 0; i < modules.size(); ++i) {
    if (reports[i].choice->compiles()) add_compiled_resources(reports[i], package.routed(i, *device));
  }
  return reports;
}

Json kernel_json(const ModuleReport& report, const std::string& name, const KernelReport& kernel) {
  Json resources = Json::array();
  for (const auto& [arch, used] : kernel.resources) {
    resources.push_back({{"arch", arch.sm_name()},
                         {"registers", used.registers},
                         {"spills", used.spills ? Json(*used.spills) : Json()},
                         {"stack_bytes", used.stack_bytes},
                         {"shared_bytes", used.shared_bytes}});
  }
  return {{"name", name},
          {"demangled", demangle(name)},
          {"module", report.module->name},
          {"unit", kernel.unit != 0 ? Json(kernel.unit) : Json()},
          {"resources", resources}};
}

Json module_json(const ModuleReport& report) {
  Json images = Json::array();
  for (const Image& image : report.module->images) {
    images.push_back({{"arch", image.name()},
                      {"bytes", image.code.size},
                      {"stored_bytes", image.code.stored.view.size()},
                      {"options", image.options}});
  }
  Json reasons = Json::array();
  for (const auto& [unit, reason] : report.reasons) reasons.push_back({{"unit", unit}, {"reason", reason}});
  Json json{{"name", report.module->name},
            {"kernel_count", report.module->kernels.size()},
            {"unit_count", report.unit_count},
            {"images", images},
            {"large_units", reasons}};
  if (report.choice) json["route"] = route_name(report.choice->route);
  return json;
}

void print_kernels(const ModuleReport& report) {
  print(cat('\n', printable(report.module->name), ": ", count_of(report.kernels.size(), "kernel"), ", ",
            count_of(report.unit_count, "unit"), report.choice ? cat(", ", route_name(report.choice->route)) : ""));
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

void print_files(const Survey& survey, const std::vector<ModuleReport>& reports) {
  std::vector<std::pair<size_t, size_t>> counts(survey.files.size());
  for (size_t i = 0; i < reports.size(); ++i) {
    ++counts[survey.places[i].file].first;
    counts[survey.places[i].file].second += reports[i].module->kernels.size();
  }
  std::vector<Row> rows{{"modules", "kernels", "size", "file"}};
  for (size_t i = 0; i < counts.size(); ++i)
    rows.push_back(
        {cat(counts[i].first), cat(counts[i].second), format_size(survey.files[i].size), survey.files[i].name});
  print_table(rows, "rrrl");
  print("");
}

void print_images(const Totals& totals) {
  std::vector<Row> rows{{"image", "modules", "size", "stored"}};
  for (const auto& [name, sums] : totals) {
    rows.push_back({name, cat(sums.modules), format_size(sums.bytes), format_size(sums.stored_bytes)});
  }
  print_table(rows, "lrrr");
}

void print_routes(const std::vector<ModuleReport>& reports, const Device& device) {
  std::map<Route, size_t> counts;
  for (const ModuleReport& report : reports) ++counts[report.choice->route];
  std::vector<std::string> parts;
  for (const auto& [route, count] : counts)
    parts.push_back(cat(count_of(count, "module"), " by route ", route_name(route)));
  print(cat("\nOn ", device.describe(), ": ", join(parts, ", ")));
}

}  // namespace

int run(const InspectCommand& command) {
  const std::vector<Device> devices = assumed_devices(command.device);
  if (devices.size() > 1) fail(ErrorKind::kInvalidArgument, "inspect takes one --device");
  const Device* const device = devices.empty() ? nullptr : devices.data();
  Settings settings = read_settings(Settings::talkative());
  if (device == nullptr || !command.kernels) settings.cache_disabled = true;  // Merely looking writes nothing.
  const auto loader = std::make_shared<Loader>(settings);
  Survey survey = survey_paths(command.paths, loader->log());
  index_modules(survey.contents.modules, *loader);
  Package package(loader, std::move(survey.contents));
  const std::vector<std::string> unread = report_unread(survey, loader->log());
  const int status = unread.empty() ? kSuccess : kFailure;
  uint64_t size = 0;
  for (const Survey::File& file : survey.files) size += file.size;

  const std::vector<ModuleReport> reports = study(package, device, command.kernels);
  const Totals totals = total_images(package.contents());
  const size_t kernel_count = package.kernels().all().size();
  const size_t profile_size = parse_profile(package.contents().profile).size();
  size_t unit_count = 0;
  for (const ModuleReport& report : reports) unit_count += report.unit_count;

  if (command.json) {
    Json json{{"module_count", reports.size()},
              {"kernel_count", kernel_count},
              {"unit_count", unit_count},
              {"archs", Json::array()},
              {"bytes", size},
              {"profile_size", profile_size},
              {"modules", Json::array()},
              {"unread", unread}};
    for (const auto& entry : totals) json["archs"].push_back(entry.first);
    if (command.kernels) json["kernels"] = Json::array();
    for (const ModuleReport& report : reports) {
      json["modules"].push_back(module_json(report));
      json["modules"].back()["file"] = survey.file_of(json["modules"].size() - 1).name;
      if (!command.kernels) continue;
      for (const auto& [name, kernel] : report.kernels) json["kernels"].push_back(kernel_json(report, name, kernel));
    }
    print_json(json);
    return status;
  }
  print(cat(describe_paths(command.paths), ": ",
            survey.files.size() > 1 ? count_of(survey.files.size(), "file") + ", " : "", format_size(size), ", ",
            count_of(reports.size(), "module"), ", ", count_of(kernel_count, "kernel"), ", ",
            count_of(unit_count, "unit"),
            profile_size > 0 ? cat(", a profile of ", count_of(profile_size, "name")) : "", '\n'));
  if (survey.files.size() > 1) print_files(survey, reports);
  print_images(totals);
  if (device != nullptr) print_routes(reports, *device);
  for (const ModuleReport& report : reports) {
    if (command.kernels && !report.kernels.empty()) print_kernels(report);
  }
  return status;
}

}  // namespace kpk::tool
