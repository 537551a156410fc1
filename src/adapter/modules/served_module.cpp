#include "adapter/modules/served_module.hpp"

#include <algorithm>

#include "recipes/side_recipes.hpp"

namespace kpk::adapter {
namespace {

/// As after `kpack warm`, which compiles units.
bool is_cached_only_as_units(const Workspace& workspace, const Module& module, const std::vector<Device>& devices) {
  const Choice choice = rank_routes(module, devices, workspace.rules())[0];
  const auto is_cached = [&](const SharedRecipe& recipe) {
    return workspace.engine().has_code(*recipe, Engine::Check::kIsSound);
  };
  const auto has_any_unit = [&](bool is_whole) {
    const RoutedModule routed(workspace, module, devices, {choice, is_whole});
    for (size_t unit = 0; unit < routed.unit_count(); ++unit) {
      if (std::ranges::all_of(routed.recipes(unit), is_cached)) return true;
    }
    return false;
  };
  return !has_any_unit(true) && has_any_unit(false);
}

bool is_to_split(const Workspace& workspace, const Module& module, const Decision& decision) {
  if (decision.kind == Decision::Kind::kSplit) return true;
  // On a machine that may not compile, units that somebody has warmed are all that can work.
  return workspace.rules().policy == Policy::kNoCompile &&
         is_cached_only_as_units(workspace, module, decision.shared.devices);
}

}  // namespace

ServedModule::ServedModule(Front& front, ModuleCopy copy, const Decision& decision, CUcontext context,
                           std::function<void(const std::string&)> on_driver_jit, WatchLoad watch_load)
    : front_(front),
      copy_(std::move(copy)),
      destination_{context},
      is_split_(is_to_split(front.workspace, copy_.module, decision)),
      // If a whole module fails, the adapter can still make the program's own call.
      loaded_(front, copy_.module, decision.shared.devices,
              {.destination = destination_,
               .is_whole = !is_split_,
               .on_driver_jit = is_split_ ? std::move(on_driver_jit) : nullptr,
               .watch_load = is_split_ ? std::move(watch_load) : nullptr},
              front.loader.settings().rules),
      ptx_(loaded_.upgrade() != nullptr ? *loaded_.upgrade() : loaded_.routed()) {}

void* ServedModule::open(const LoadOptions& options, Loading loading) {
  try {
    return is_split_ ? open_proxy(options, loading) : loaded_.locate("")->unit->handle;
  } catch (...) {
    loaded_.unload();
    loaded_.supersede();
    throw;
  }
}

void ServedModule::close() {
  if (data_modules_) data_modules_->unload();
  if (is_split_) loaded_.unload();
}

void* ServedModule::open_proxy(const LoadOptions& options, Loading loading) {
  // The driver reports bad PTX when a module is loaded, and programs act on that. For a library it does so later.
  if (front_.loader.settings().rules.policy != Policy::kNoCompile && loaded_.upgrade() == nullptr &&
      ptx_.targets()[0].compiler->facts().is_installed) {
    if (options.has_error_log()) {
      compile_all();
    } else if (!is_library()) {
      validate();
    }
  }
  if (loading == Loading::kAtOnce) load_all();
  if (loading == Loading::kAtFirstUse) {
    copy_.source->free_text();  // Most such modules are never used.
    if (is_library() && loaded_.upgrade() == nullptr) data_modules_.emplace(front_, loaded_);
  }

  const Recipes empty = empty_cubin_recipes(ptx_);
  side_recipes_.insert(side_recipes_.end(), empty.begin(), empty.end());
  proxy_ = destination_.load(driver(), wait_for_code(front_.loader.engine(), empty), "an empty module");
  return proxy_;
}

/// Throws the first error.
void ServedModule::compile_all() {
  const std::vector<Ticket> all = request_all(ptx_);
  for (size_t unit = 0; unit < ptx_.unit_count(); ++unit) wait_for_code(front_.loader.engine(), ptx_.recipes(unit));
  copy_.source->free_text();
}

/// Throws if the compiler's front end finds a fault anywhere in the module.
void ServedModule::validate() {
  const SharedRecipe recipe = validation_recipe(ptx_);
  if (!recipe) {
    compile_all();
    return;
  }
  side_recipes_.push_back(recipe);
  wait_for_code(front_.loader.engine(), {recipe});
}

ServedModule::Place ServedModule::locate(std::string_view name) {
  if (void* const data = data_modules_ ? data_modules_->module_of(name) : nullptr)
    return {data, ptx_.compiled_name(name)};
  LoadedModule::Place place = *loaded_.locate(name);
  return {place.unit != nullptr ? place.unit->handle : proxy_, std::move(place.name)};
}

Recipes ServedModule::recipes_for(std::string_view name) {
  const std::optional<Recipes> for_data = data_modules_ ? data_modules_->recipes_for(name) : std::nullopt;
  return for_data ? *for_data : loaded_.recipes_for(name);
}

const std::string* ServedModule::find_kernel(std::string_view name) const {
  const std::optional<size_t> unit = is_split_ ? ptx_.find_unit(name) : std::nullopt;
  const std::vector<std::string>& names = unit ? ptx_.plan()->units[*unit].kernels : module().kernels;
  const auto found = std::ranges::find(names, name);
  return found != names.end() ? &*found : nullptr;
}

}  // namespace kpk::adapter
