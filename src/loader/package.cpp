#include "loader/package.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "loader/open_packages.hpp"
#include "loader/parameter_types.hpp"

namespace kpk {
namespace {

double cost_of(const Warmup::Item& item) { return item.job->predicted_seconds(); }

}  // namespace

Package::Package(std::shared_ptr<Engine> engine, Contents contents)
    : engine_(std::move(engine)),
      contents_(std::move(contents)),
      kernels_(contents_.modules, NameIndex::Subject::kKernels),
      variables_(contents_.modules, NameIndex::Subject::kVariables),
      jobs_(*engine_, [this](const std::string& /*module*/) { return contents_.modules; }) {
  OpenPackages::of_process().add(*this);
}

Package::~Package() {
  OpenPackages::of_process().remove(*this);
  for (const auto& entry : targets_) entry.second->unload();
}

LoadedModule& Package::target(size_t module, const Device& device) {
  const std::tuple key(module, device.arch, device.driver_version);
  Lock lock(mutex_);
  if (const auto found = targets_.find(key); found != targets_.end()) return *found->second;
  lock.unlock();  // Without a stored plan, this scans the PTX.
  auto made = std::make_unique<LoadedModule>(
      jobs_, contents_.modules[module], std::vector{device},
      LoadedModule::Options{.destination = {.bytes = Driver::Bytes::kKept}, .tries_other_images = true},
      engine_->settings().rules);
  lock.lock();
  return *targets_.try_emplace(key, std::move(made)).first->second;
}

/// False only for a module with neither kernels nor a route, whose lack of one harms nobody.
bool Package::is_usable(size_t module, const Device& device) const {
  const Module& candidate = contents_.modules[module];
  return !candidate.kernels.empty() || choose_route(candidate, device, engine_->settings().rules).route != Route::kNone;
}

Profile Package::usual_profile() const {
  return parse_profile(format_profile(engine_->configured_profile()) + contents_.profile);
}

Selection Package::select(const Request& request, const Device& device) {
  Selection selection;
  std::set<std::pair<const RoutedModule*, size_t>> chosen;
  const auto add_unit = [&](const RoutedModule& module, size_t unit, Priority priority) {
    if (!chosen.emplace(&module, unit).second) return;
    for (const std::shared_ptr<Job>& job : module.jobs(unit)) selection.items.push_back({job, priority});
  };
  const auto add_kernel = [&](const RoutedModule* module, const std::string& name, Priority priority) {
    const std::optional<size_t> unit = module != nullptr ? module->find_unit(name) : std::nullopt;
    if (unit) add_unit(*module, *unit, priority);
    return unit.has_value();
  };
  const auto add_kernels = [&](const std::vector<SymbolRef>& symbols) {
    for (const SymbolRef& symbol : symbols) {
      LoadedModule& module = target(symbol.module, device);
      if (add_kernel(&module.routed(), *symbol.name, Priority::kNeeded)) selection.kernels.push_back(symbol);
      add_kernel(module.upgrade(), *symbol.name, Priority::kBackground);
    }
  };

  for (const Selector& line : request.profile) {
    const std::vector<SymbolRef> found = kernels_.match_line(line);
    if (found.empty()) ++selection.unknown_names;
    add_kernels(found);
  }
  const size_t in_order_of_use = selection.items.size();
  for (const Selector& selector : request.kernels) add_kernels(kernels_.match_some(selector));
  for (size_t module = 0; request.rest && module < contents_.modules.size(); ++module) {
    if (!is_usable(module, device)) continue;
    const RoutedModule& now = routed(module, device);
    for (size_t unit = 0; unit < now.unit_count(); ++unit) add_unit(now, unit, *request.rest);
  }
  // The longest first, so that the last cores do not end up waiting for one large unit.
  std::ranges::stable_sort(std::span(selection.items).subspan(in_order_of_use), std::greater(), cost_of);

  if (selection.unknown_names > 0) {
    engine_->log().info(selection.unknown_names, " of the profile's ", request.profile.size(),
                        " names match no kernel");
  }
  return selection;
}

kpk_estimate Package::estimate(const Selection& selection) const {
  kpk_estimate estimate{sizeof estimate, 0, 0, 0, 0};
  double longest = 0;
  for (const Warmup::Item& item : selection.items) {
    const uint64_t units = item.job->status()->counted ? 1 : 0;
    estimate.units += units;
    if (item.job->seems_available()) continue;
    estimate.units_to_compile += units;
    estimate.cpu_seconds += cost_of(item);
    longest = std::max(longest, item.job->status()->predicted_seconds);
  }
  estimate.wall_seconds = std::max(longest, estimate.cpu_seconds / engine_->settings().budget.jobs);
  return estimate;
}

std::unique_ptr<Warmup> Package::warm_up(Selection selection, Reporter::Listener listener) {
  return std::make_unique<Warmup>(*engine_, std::move(selection.items), std::move(listener));
}

std::optional<Kernel> Package::load_kernel(SymbolRef symbol, int ordinal, Blocking blocking) {
  LoadedModule& found = target(symbol.module, find_device(ordinal));
  if (found.routed().plan() != nullptr || !engine_->settings().status_file.empty()) engine_->publisher().start();
  const std::optional<Kernel> kernel = find_kernel(found, *symbol.name, ordinal, blocking);
  if (kernel && blocking == Blocking::kYes) {
    const ScopedContext context(ordinal);
    kernel->load_into_context();
  }
  return kernel;
}

std::optional<Kernel> Package::kernel(const Selector& selector, int ordinal, Blocking blocking) {
  const SymbolRef symbol = kernels_.match_one(selector);
  const Device& device = find_device(ordinal);
  std::optional<Kernel> found = load_kernel(symbol, device.ordinal, blocking);
  if (!found) return std::nullopt;
  engine_->recorder().add({*symbol.name, contents_.modules[symbol.module].name});
  return OpenPackages::of_process().load_ahead(*this, symbol.module, *symbol.name, device, blocking) ? found
                                                                                                     : std::nullopt;
}

/// Empty if the module has no PTX of the kernel.
ptx::ParameterKinds Package::declared_parameters(const RoutedModule& module, const std::string& kernel) {
  Lock lock(mutex_);
  if (parameters_.contains(&module.module())) return parameters_[&module.module()][kernel];
  lock.unlock();
  std::map<std::string, ptx::ParameterKinds> all;
  const auto add = [&](const ptx::Plan& plan) {
    for (const ptx::Unit& unit : plan.units) {
      for (size_t i = 0; i < unit.kernels.size(); ++i) all[unit.kernels[i]] = unit.parameters[i];
    }
  };
  const std::vector<Image>& images = module.module().images;
  const auto any_ptx = std::ranges::find_if(images, &Image::is_ptx);
  try {
    if (module.plan() != nullptr) add(*module.plan());
    if (module.plan() == nullptr && any_ptx != images.end()) add(engine_->source_for(*any_ptx)->plan());
  } catch (const Error& error) {
    engine_->log().debug("cannot read the PTX of ", printable(module.module().name), ": ", error.what());
  }
  lock.lock();
  return parameters_.try_emplace(&module.module(), std::move(all)).first->second[kernel];
}

std::vector<kpk_type> Package::parameter_types(const Kernel& kernel, std::string_view signature) {
  std::vector<kpk_type> types =
      types_in_signature(signature, kernel.resources != nullptr ? kernel.resources->parameter_sizes.size() : 0);
  if (std::ranges::count(types, KPK_KIND_UNKNOWN, &kpk_type::kind) > 0)
    complete_types(types, declared_parameters(*kernel.unit->routed, *kernel.name));
  return types;
}

Variable Package::variable(const Selector& selector, int ordinal) {
  const SymbolRef symbol = variables_.match_one(selector);
  const Device& device = find_device(ordinal);
  LoadedModule& found = target(symbol.module, device);
  const ScopedContext context(device.ordinal);
  OpenPackages::of_process().load_ahead(*this, symbol.module, *symbol.name, device, Blocking::kYes);
  if (const auto variable = find_device_variable(found, *symbol.name)) return *variable;
  fail(ErrorKind::kNotFound, "the variable ", printable(selector.text()), " is not in the ",
       found.routed().image().name(), " image of ", printable(found.routed().module().name));
}

void Package::load_module(size_t module, int ordinal) {
  LoadedModule& found = target(module, find_device(ordinal));
  for (const std::string& name : found.routed().module().kernels) {
    if (has_kernel(found, name)) load_kernel({module, &name}, ordinal, Blocking::kYes);
  }
  for (const std::string& name : found.routed().module().variables) find_device_variable(found, name);
}

void Package::load(Request request, int ordinal) {
  const Device& device = find_device(ordinal);
  if (request.rest) request.rest = Priority::kNeeded;
  const Selection selection = select(request, device);
  const std::unique_ptr<Warmup> warmup = warm_up(selection);
  // The context takes as long as a small compile, so it is made meanwhile.
  const ScopedContext context(device.ordinal);
  warmup->wait(Tracker::Goal::kReady);

  // A unit that has failed is now tried in other ways, or throws its error.
  if (!request.rest) {
    for (const SymbolRef& symbol : selection.kernels) {
      load_kernel(symbol, device.ordinal, Blocking::kYes);
      OpenPackages::of_process().load_ahead(*this, symbol.module, *symbol.name, device, Blocking::kYes);
    }
    return;
  }
  for (size_t module = 0; module < contents_.modules.size(); ++module) {
    if (is_usable(module, device)) load_module(module, device.ordinal);
  }
}

}  // namespace kpk
