#include "adapter/modules/served_module.hpp"

#include <algorithm>

#include "compiler/driver_compiler.hpp"
#include "os/mapping.hpp"

namespace kpk::adapter {
namespace {

/// As after `kpack warm`, which compiles units.
bool is_cached_only_as_units(JobTable& table, const Module& module, const std::vector<Device>& devices) {
  const Choice choice = rank_routes(module, devices, table.engine().settings().rules)[0];
  const auto has_any_unit = [&](bool is_whole) {
    const RoutedModule routed(table, module, devices, {choice, is_whole});
    for (size_t unit = 0; unit < routed.unit_count(); ++unit) {
      if (std::ranges::all_of(routed.jobs(unit), &Job::is_available)) return true;
    }
    return false;
  };
  return !has_any_unit(true) && has_any_unit(false);
}

bool is_to_split(JobTable& table, const Module& module, const Decision& decision) {
  // On a machine that may not compile, units that somebody has warmed are all that can work.
  return decision.way == Decision::Way::kSplit || (table.engine().settings().rules.policy == Policy::kNoCompile &&
                                                   is_cached_only_as_units(table, module, decision.verdict.devices));
}

}  // namespace

ModuleCopy::ModuleCopy(Engine& engine, const Module& original, std::string name, const Verdict& verdict)
    : module{.name = std::move(name), .images = original.images} {
  for (size_t i = 0; i < module.images.size(); ++i) {
    SharedBytes& stored = module.images[i].code.stored;
    const Image* const image = &original.images[i];
    if (image != verdict.ptx && image != verdict.sass) {
      stored = {};
    } else {
      stored = stored.owner ? snapshot(stored) : SharedBytes::own(std::string(stored.view));
    }
    if (image == verdict.ptx) source = engine.source_for(module.images[i]);
  }
  for (const ptx::Unit& unit : source->plan(PtxSource::Afterwards::kKeepText).units) {
    module.kernels.insert(module.kernels.end(), unit.kernels.begin(), unit.kernels.end());
    // The driver brings its own version of the device runtime into such a link.
    if (verdict.ptx->needs_link() && std::ranges::count(unit.variables, "__CNPRT_VERSION_NUMBER__") > 0)
      fail(ErrorKind::kCompile, "it is linked with the device runtime, for dynamic parallelism");
  }
}

ServedModule::ServedModule(JobTable& table, ModuleCopy copy, const Decision& decision, CUcontext context,
                           std::function<void(const std::string&)> on_driver_jit, WatchLoad watch_load)
    : table_(table),
      copy_(std::move(copy)),
      destination_{context},
      is_split_(is_to_split(table, copy_.module, decision)),
      // If a whole module fails, the adapter can still make the program's own call.
      loaded_(table, copy_.module, decision.verdict.devices,
              {.destination = destination_,
               .is_whole = !is_split_,
               .on_driver_jit = is_split_ ? std::move(on_driver_jit) : nullptr,
               .watch_load = is_split_ ? std::move(watch_load) : nullptr},
              table.engine().settings().rules),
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
  if (homes_) homes_->unload();
  if (is_split_) loaded_.unload();
}

void* ServedModule::open_proxy(const LoadOptions& options, Loading loading) {
  // The driver reports bad PTX when a module is loaded, and programs act on that. For a library it does so later.
  if (table_.engine().settings().rules.policy != Policy::kNoCompile && loaded_.upgrade() == nullptr &&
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
    if (is_library() && loaded_.upgrade() == nullptr) homes_.emplace(table_, loaded_);
  }

  Jobs empty;
  for (RoutedModule::Target target : ptx_.targets()) {
    if (!target.compiler->facts().is_installed) target.compiler = &driver_compiler();
    const auto read_text = [] { return SharedBytes{kEmptyModule}; };
    empty.push_back(extra_job(target, hash128(kEmptyModule),
                              {.options = {{target.options.target.number}}, .read_text = read_text}));
  }
  return proxy_ = destination_.load(driver(), wait_for_code(empty), "an empty module");
}

std::shared_ptr<Job> ServedModule::extra_job(const RoutedModule::Target& target, Hash128 text, UnitSpec spec) {
  spec.key = target.compiler->key_for(text, spec.options);
  spec.compiler = target.compiler;
  spec.module = module().name;
  return extra_jobs_.emplace_back(table_.find_or_add(std::move(spec), target.ordinal));
}

/// Throws the first error.
void ServedModule::compile_all() {
  Wants all;
  for (size_t unit = 0; unit < ptx_.unit_count(); ++unit) all.add(ptx_.jobs(unit), Priority::kNeeded);
  for (size_t unit = 0; unit < ptx_.unit_count(); ++unit) ptx_.code(unit);
}

/// Throws if the compiler's front end finds a fault anywhere in the module.
void ServedModule::validate() {
  const RoutedModule::Target& target = ptx_.targets()[0];
  if (ptx_.unit_count() == 1 || !target.compiler->facts().can_pick_entry) {
    compile_all();
    return;
  }
  const auto read_text = [source = copy_.source] {
    return SharedBytes::own(*source->text() + ".entry kpack_validation()\n{\nret;\n}\n");
  };
  // Parsing takes about a tenth of the memory that compiling does.
  const Blob& code = ptx_.image().code;
  UnitSpec spec{.options = target.options, .read_text = read_text, .bytes = code.size / 10};
  // The compiler reads the whole text, and makes code for this one kernel.
  spec.options.ptxas.emplace_back("--entry=kpack_validation");
  extra_job(target, hash128(code.stored.view), std::move(spec))->wait();
}

ServedModule::Place ServedModule::locate(std::string_view name) {
  if (void* const home = homes_ ? homes_->home_of(name) : nullptr) return {home, ptx_.compiled_name(name)};
  LoadedModule::Place place = *loaded_.locate(name);
  return {place.unit != nullptr ? place.unit->handle : proxy_, std::move(place.name)};
}

Jobs ServedModule::jobs_for(std::string_view name) {
  const std::optional<Jobs> for_home = homes_ ? homes_->jobs_for(name) : std::nullopt;
  return for_home ? *for_home : loaded_.jobs_for(name);
}

const std::string* ServedModule::find_kernel(std::string_view name) const {
  const std::optional<size_t> unit = is_split_ ? ptx_.find_unit(name) : std::nullopt;
  const std::vector<std::string>& names = unit ? ptx_.plan()->units[*unit].kernels : module().kernels;
  const auto found = std::ranges::find(names, name);
  return found != names.end() ? &*found : nullptr;
}

}  // namespace kpk::adapter
