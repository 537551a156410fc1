#include "ops/inspect.hpp"

#include "loader/package.hpp"
#include "os/thread.hpp"

namespace kpk::ops {
namespace {

std::vector<ImageTotals> total_images(const Contents& contents) {
  std::map<std::tuple<Image::Kind, Arch, std::string>, ImageTotals> sorted;
  for (const Module& module : contents.modules) {
    for (const Image& image : module.images) {
      ImageTotals& totals = sorted[{image.kind, image.arch, image.name()}];
      totals.name = image.name();
      ++totals.modules;
      totals.bytes += image.code.size;
      totals.stored_bytes += image.code.stored.view.size();
    }
  }
  std::vector<ImageTotals> totals;
  for (const auto& entry : sorted) totals.push_back(entry.second);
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

void add_units(ModuleReport& report, const Module& module, Loader& loader, const Device* device) {
  const Image* const image = ptx_to_show(module, device);
  const ptx::Plan plan = image != nullptr ? loader.plan_for(*image) : ptx::Plan{.units = {{.kernels = module.kernels}}};
  report.unit_count = plan.unit_count();
  for (size_t i = 0; i < report.unit_count; ++i) {
    for (const std::string& name : plan.units[i].kernels) report.kernels[name].unit = i + 1;
    if (!plan.units[i].reason.empty()) report.reasons.emplace_back(i + 1, plan.units[i].reason);
  }
}

/// Of all the module's SASS, or given a choice only of the image that it has chosen.
void add_stored_resources(ModuleReport& report, const Module& module, const std::optional<Choice>& choice) {
  for (const Image& image : module.images) {
    if (image.is_ptx() || !image.is_known() || (choice && choice->image != &image)) continue;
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
  const Rules& rules = package.loader().settings().rules;
  std::vector<ModuleReport> reports(modules.size());
  parallel_for(modules.size(), scans_at_once(modules, package.loader().settings().budget), [&](size_t i) {
    std::optional<Choice> choice;
    if (device != nullptr) {
      choice = choose_route(modules[i], *device, rules);
      reports[i].route = choice->route;
    }
    with_context(printable(modules[i].name), [&] {
      add_units(reports[i], modules[i], package.loader(), device);
      if (with_resources) add_stored_resources(reports[i], modules[i], choice);
    });
  });
  if (device == nullptr || !with_resources) return reports;

  const auto warmup = package.warm_up(package.select({.rest = Priority::kNeeded}, *device));
  warmup->wait(Goal::kDone);
  warmup->throw_errors(Goal::kDone);
  for (size_t i = 0; i < modules.size(); ++i) {
    if (choose_route(modules[i], *device, rules).compiles())
      add_compiled_resources(reports[i], package.routed(i, *device));
  }
  return reports;
}

}  // namespace

Inspection inspect(const InspectOptions& options, Settings settings, const Steps& steps) {
  const std::vector<Device> devices = assumed_devices(options.device);
  if (devices.size() > 1) fail(ErrorKind::kInvalidArgument, "inspect takes one --device");
  const Device* const device = devices.empty() ? nullptr : devices.data();
  if (device == nullptr || !options.kernels) settings.cache_disabled = true;  // Merely looking writes nothing.
  const auto loader = std::make_shared<Loader>(settings);
  Inspection inspection{.survey = survey_paths(options.paths, loader->log())};
  Contents& contents = inspection.survey.contents;
  index_modules(contents.modules, *loader, steps);
  Package package(loader, contents);

  if (device != nullptr) inspection.device = *device;
  inspection.modules = study(package, device, options.kernels);
  inspection.images = total_images(contents);
  for (const Survey::File& file : inspection.survey.files) inspection.bytes += file.bytes.view.size();
  inspection.kernel_count = package.kernels().all().size();
  for (const ModuleReport& report : inspection.modules) inspection.unit_count += report.unit_count;
  inspection.profile_size = parse_profile(contents.profile).size();
  return inspection;
}

}  // namespace kpk::ops
