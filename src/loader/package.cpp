#include "loader/package.hpp"

#include <algorithm>

#include "loader/open_packages.hpp"
#include "loader/parameter_types.hpp"

namespace kpk {

/// The kernels of a package, as they reach one device. It notes in a Selection what it has found.
class Package::IndexedCatalogue final : public Catalogue {
 public:
  IndexedCatalogue(Package& package, const Device& device, Selection& selection)
      : package_(package), device_(device), selection_(selection) {}

  void add_profile(const Profile& lines, WorkList& list) override {
    for (const Selector& line : lines) {
      const std::vector<SymbolRef> found = package_.kernels_.match_line(line);
      if (found.empty()) ++selection_.unknown_names;
      add_kernels(found, list);
    }
  }

  void add_named(const std::vector<Selector>& names, WorkList& list) override {
    for (const Selector& name : names) add_kernels(package_.kernels_.match_some(name), list);
  }

  void add_all(WorkList& list) override {
    for (size_t module = 0; module < package_.contents_.modules.size(); ++module) {
      if (package_.is_usable(module, device_)) list.add_module(package_.routed(module, device_));
    }
  }

 private:
  void add_kernels(const std::vector<SymbolRef>& kernels, WorkList& list) {
    for (const SymbolRef& kernel : kernels) {
      LoadedModule& module = package_.target(kernel.module, device_);
      if (list.add_kernel(module.routed(), *kernel.name)) selection_.kernels.push_back(kernel);
      if (module.upgrade() != nullptr) list.add_kernel(*module.upgrade(), *kernel.name, WorkList::Use::kUpgrade);
    }
  }

  Package& package_;
  const Device& device_;
  Selection& selection_;
};

Package::Package(std::shared_ptr<Loader> loader, Contents contents)
    : loader_(std::move(loader)),
      contents_(std::move(contents)),
      kernels_(contents_.modules, NameIndex::Subject::kKernels),
      variables_(contents_.modules, NameIndex::Subject::kVariables),
      front_(*loader_, [this](const std::string& /*module*/) { return contents_.modules; }) {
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
      front_, contents_.modules[module], std::vector{device},
      LoadedModule::Options{.destination = {.bytes = Driver::Bytes::kKept}, .tries_other_images = true},
      loader_->settings().rules);
  lock.lock();
  return *targets_.try_emplace(key, std::move(made)).first->second;
}

/// False only for a module with neither kernels nor a route, whose lack of one harms nobody.
bool Package::is_usable(size_t module, const Device& device) const {
  const Module& candidate = contents_.modules[module];
  return !candidate.kernels.empty() || choose_route(candidate, device, loader_->settings().rules).route != Route::kNone;
}

Profile Package::usual_profile() const {
  return parse_profile(format_profile(loader_->configured_profile()) + contents_.profile);
}

Selection Package::select(const Request& request, const Device& device) {
  Selection selection;
  IndexedCatalogue catalogue(*this, device, selection);
  selection.orders = list_work(request, catalogue);
  if (selection.unknown_names > 0) {
    loader_->log().info(selection.unknown_names, " of the profile's ", request.profile.size(),
                        " names match no kernel");
  }
  return selection;
}

kpk_estimate Package::estimate(const Selection& selection) const {
  kpk_estimate estimate{sizeof estimate, 0, 0, 0, 0};
  double longest = 0;
  for (const Order& order : selection.orders) {
    const Recipe& recipe = *order.recipe;
    const uint64_t units = recipe.is_counted() ? 1 : 0;
    estimate.units += units;
    if (loader_->engine().has_code(recipe, Engine::Check::kExists)) continue;
    estimate.units_to_compile += units;
    estimate.cpu_seconds += recipe.predicted_seconds();
    longest = std::max(longest, recipe.own_seconds());
  }
  estimate.wall_seconds = std::max(longest, estimate.cpu_seconds / loader_->settings().budget.jobs);
  return estimate;
}

std::unique_ptr<Warmup> Package::warm_up(const Selection& selection, const Warmup::Listener& listener) {
  return std::make_unique<Warmup>(loader_->engine(), selection.orders, listener);
}

Progress Package::prepare() {
  Lock lock(mutex_);
  std::shared_ptr<Warmup> warmup = preparation_;
  lock.unlock();
  if (!warmup) {
    Request request{.profile = usual_profile()};
    const auto matches = [&](const Selector& line) { return !kernels_.match_line(line).empty(); };
    if (std::ranges::none_of(request.profile, matches)) request.rest = Priority::kNeeded;
    warmup = warm_up(select(request, find_device(-1)));
    lock.lock();
    if (!preparation_) preparation_ = warmup;
    lock.unlock();
  }
  return warmup->progress();
}

std::optional<Kernel> Package::load_kernel(SymbolRef symbol, int ordinal, Timeout timeout) {
  LoadedModule& found = target(symbol.module, find_device(ordinal));
  if (found.routed().plan() != nullptr || !loader_->settings().status_file.empty()) loader_->engine().start_reporting();
  const std::optional<Kernel> kernel = find_kernel(found, *symbol.name, ordinal, timeout);
  if (kernel && !timeout.is_poll()) {
    const ScopedContext context(ordinal);
    kernel->load_into_context();
  }
  return kernel;
}

std::optional<Kernel> Package::kernel(const Selector& selector, int ordinal, Timeout timeout) {
  const SymbolRef symbol = kernels_.match_one(selector);
  const Device& device = find_device(ordinal);
  std::optional<Kernel> found = load_kernel(symbol, device.ordinal, timeout);
  if (!found) return std::nullopt;
  loader_->recorder().add({*symbol.name, contents_.modules[symbol.module].name});
  return OpenPackages::of_process().load_ahead(*this, symbol.module, *symbol.name, device, timeout) ? found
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
    if (module.plan() == nullptr && any_ptx != images.end()) add(loader_->plan_for(*any_ptx));
  } catch (const Error& error) {
    loader_->log().debug("cannot read the PTX of ", printable(module.module().name), ": ", error.what());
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
  OpenPackages::of_process().load_ahead(*this, symbol.module, *symbol.name, device, Timeout::forever());
  if (const auto variable = find_device_variable(found, *symbol.name)) return *variable;
  fail(ErrorKind::kNotFound, "the variable ", printable(selector.text()), " is not in the ",
       found.routed().image().name(), " image of ", printable(found.routed().module().name));
}

void Package::load_module(size_t module, int ordinal) {
  LoadedModule& found = target(module, find_device(ordinal));
  for (const std::string& name : found.routed().module().kernels) {
    if (has_kernel(found, name)) load_kernel({module, &name}, ordinal, Timeout::forever());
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
  warmup->wait(Goal::kReady);

  // A unit that has failed is now tried in other ways, or throws its error.
  if (!request.rest) {
    for (const SymbolRef& symbol : selection.kernels) {
      load_kernel(symbol, device.ordinal, Timeout::forever());
      OpenPackages::of_process().load_ahead(*this, symbol.module, *symbol.name, device, Timeout::forever());
    }
    return;
  }
  for (size_t module = 0; module < contents_.modules.size(); ++module) {
    if (is_usable(module, device)) load_module(module, device.ordinal);
  }
}

}  // namespace kpk
