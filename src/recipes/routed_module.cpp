#include "recipes/routed_module.hpp"

#include <algorithm>

#include "arch/compatibility.hpp"
#include "compiler/driver_compiler.hpp"
#include "compiler/linker.hpp"
#include "ptx/clean.hpp"
#include "ptx/split.hpp"
#include "recipes/device_link.hpp"

namespace kpk {
namespace {

const Compiler& compiler_for(const Module& module, const Device& device, const Choice& choice, const Rules& rules) {
  if (const Compiler* const own = choice.route == Route::kPtx ? find_compiler(*choice.image, device, rules) : nullptr)
    return *own;
  if (device.ordinal < 0 && !has_gpu(device.arch)) {
    fail(ErrorKind::kNoDevice, "cannot compile ", printable(module.name), " for ", device.describe(),
         " here: ", explain_choice(module, device, rules), ", and the driver compiles only for this machine's GPUs.\n",
         "Run this on such a GPU, or set KPACK_PTXAS to a ptxas that suits it. For a CUDA 12 driver, the wheel "
         "nvidia-cuda-nvcc-cu12 has one.");
  }
  return driver_compiler();
}

bool is_cached_anywhere(Engine& engine, const Recipes& recipes) {
  return std::ranges::all_of(recipes, [&](const SharedRecipe& recipe) { return engine.fetch_if_cached(*recipe); });
}

}  // namespace

RouteSpec choose_cut(const Workspace& workspace, const Module& module, const std::vector<Device>& devices,
                     Choice choice) {
  if (!choice.compiles() || !choice.image->needs_link()) return {choice};
  const RoutedModule uncut(workspace, module, devices, {.choice = choice, .is_link_uncut = true});
  const bool is_one_unit = uncut.source()->plan().units.size() == 1;
  return {.choice = choice, .is_link_uncut = !is_one_unit && is_cached_anywhere(workspace.engine(), uncut.recipes(0))};
}

RoutedModule::RoutedModule(const Workspace& workspace, const Module& module, const std::vector<Device>& devices,
                           RouteSpec spec, Purpose purpose, std::shared_ptr<PtxSource> source)
    : workspace_(workspace), module_(module), devices_(devices), spec_(spec) {
  const Rules& rules = workspace.rules();
  for (const Device& device : devices) {
    workspace.log().debug(printable(module.name), " reaches ", device.describe(), " by ", route_name(route()), " from ",
                          image().name());
    // The driver takes the pieces of a link only through its linker.
    if (!spec.choice.compiles() || (spec.is_driver_jit && !image().needs_link())) continue;
    const Compiler& compiler = compiler_for(module, device, spec.choice, rules);
    targets_.push_back({&compiler,
                        {compile_target(image().arch, device.arch), compiler.translate_options(image().options)},
                        device.ordinal,
                        find_equivalents(compiler, device, rules)});
  }
  if (!spec.choice.compiles()) return;

  source_ = source ? std::move(source) : workspace.source_for(image());
  plan_ = with_context(printable(module.name),
                       [&] { return purpose == Purpose::kUse ? &source_->plan() : &source_->plan_for_guesses(); });
  if (spec.bound_unit) {
    plan_ = &other_cut_.emplace(plan_->bound(*plan_->binding_of(*spec.bound_unit)));
  } else if (image().needs_link() && (spec.is_whole || spec.is_link_uncut)) {
    plan_ = &other_cut_.emplace(plan_->uncut());
  }
  if (!is_cut()) return;
  for (size_t i = 0; i < plan_->units.size(); ++i) {
    for (const std::string& name : plan_->units[i].kernels) unit_by_name_.emplace(name, i);
    for (const std::string& name : plan_->units[i].variables) unit_by_name_.emplace(name, i);
  }
  for (const ptx::Literal& literal : plan_->literals) unit_by_name_.emplace(literal.name, literal.unit);
}

std::optional<size_t> RoutedModule::find_unit(std::string_view name) const {
  if (!is_cut()) return 0;
  const auto found = unit_by_name_.find(name);
  return found == unit_by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::string RoutedModule::compiled_name(std::string_view name) const {
  return is_cut() ? plan_->compiled_name(name) : std::string(name);
}

/// Whether the plan has one unit, and that has all the module's names unchanged.
bool RoutedModule::is_its_only_unit() const {
  const auto is_renamed = [](const ptx::Literal& literal) { return literal.name != literal.compiled_name; };
  return plan_->units.size() == 1 && plan_->tag.empty() && std::ranges::none_of(plan_->literals, is_renamed);
}

RoutedModule::Draft RoutedModule::draft_unit(size_t unit) const {
  const ptx::Unit& planned = plan_->units[unit];
  Recipe recipe{.read_text = [source = source_, unit] { return source->read(unit); },
                .bytes = planned.bytes,
                .instructions = planned.instructions,
                .data_bytes = planned.data_bytes};
  if (image().needs_link()) {
    recipe.read_text = [source = source_, hash = planned.hash, slices = planned.slices] {
      return source->read_link(hash, slices);
    };
  }
  for (const std::string& name : planned.kernels) recipe.options.kernels.push_back(plan_->compiled_name(name));
  return {std::move(recipe), planned.hash};
}

RoutedModule::Draft RoutedModule::draft_whole() const {
  // It is known by the stored bytes, so that a warm start need not decode and clean them.
  const Hash128 text = hash128(cat("whole ", ptx::kCleanerVersion, ' ', hash128(image().code.stored.view).hex()));
  const auto read_text = [source = source_] {
    const std::shared_ptr<const std::string> clean = source->text();
    return SharedBytes{*clean, clean};
  };
  Recipe recipe{.read_text = read_text, .bytes = image().code.size};
  uint64_t largest = 0;
  for (const ptx::Unit& unit : plan_->units) {
    largest = std::max(largest, unit.bytes);
    recipe.options.kernels.insert(recipe.options.kernels.end(), unit.kernels.begin(), unit.kernels.end());
    recipe.instructions += unit.instructions;
    recipe.data_bytes += unit.data_bytes;
  }
  // On one thread the compiler works on one kernel at a time. Each of the others has taken at most a quarter as much
  // memory, in the modules of llama.cpp and TensorFlow.
  if (spec_.is_reproducible) recipe.bytes = std::min(recipe.bytes, largest + recipe.bytes / 3);
  return {std::move(recipe), text};
}

Recipe RoutedModule::for_target(Draft draft, const Target& target) const {
  Recipe& recipe = draft.recipe;
  const Hash128 text = draft.text;
  // The driver's compiler takes a whole link set at once.
  const auto links_pieces = [&](const Compiler* compiler) {
    return image().needs_link() && compiler->linker() != nullptr;
  };
  recipe.options.target = target.options.target;
  for (const Compiler* const other : target.equivalents) {
    recipe.options.ptxas = other->translate_options(image().options);
    recipe.other_keys.push_back((links_pieces(other) ? *other->linker() : *other).key_for(text, recipe.options));
    recipe.other_compilers.push_back(other->identity());
  }
  recipe.compiler = target.compiler;
  recipe.options.ptxas = target.options.ptxas;
  recipe.key = target.compiler->key_for(text, recipe.options);
  return links_pieces(target.compiler) ? link_recipe(workspace_.engine(), std::move(recipe), text, target.ordinal)
                                       : recipe;
}

Recipes RoutedModule::recipes(size_t unit) const {
  if (targets_.empty()) return {};
  const Lock lock(mutex_);
  if (const auto known = recipes_.find(unit); known != recipes_.end()) return known->second;
  Draft draft = is_cut() || is_its_only_unit() ? draft_unit(unit) : draft_whole();
  Recipe& recipe = draft.recipe;
  recipe.module = module_.name;
  recipe.options.is_reproducible = spec_.is_reproducible;
  // A piece that only declares variables has no code, and no profile can name it.
  const bool has_code = !recipe.options.kernels.empty() || recipe.instructions > 0;
  recipe.may_compile = !has_code || workspace_.rules().policy != Policy::kNoCompile;
  Recipes made;
  for (const Target& target : targets_) made.push_back(workspace_.own(for_target(draft, target), target.ordinal));
  recipes_[unit] = made;
  return made;
}

bool RoutedModule::can_bind() const {
  constexpr uint32_t kFirstWithSecondForm = 100;
  constexpr uint32_t kFirstToolkit = 1300;
  return !targets_.empty() && std::ranges::all_of(targets_, [](const Target& target) {
    const CompilerFacts facts = target.compiler->facts();
    return facts.is_built_in && target.equivalents.empty() && facts.toolkit >= kFirstToolkit &&
           target.options.target.number < kFirstWithSecondForm &&
           !ptx::moves_addresses(join(target.options.ptxas, " "));
  });
}

bool RoutedModule::is_worth_binding(size_t unit) const {
  if (!is_cut() || plan_->binding_of(unit) == nullptr || !workspace_.binds_variables()) return false;
  if (can_bind()) return !is_cached_anywhere(workspace_.engine(), recipes(unit));
  workspace_.log().info("in ", printable(module_.name), ", ", count_of(plan_->units[unit].kernels.size(), "kernel"),
                        " and their variables are one unit, since this compiler's code for ", devices_[0].describe(),
                        " cannot be bound to variables elsewhere");
  return false;
}

const RoutedModule* RoutedModule::bound(size_t unit) const {
  Lock lock(mutex_);
  if (const auto known = bound_.find(unit); known != bound_.end()) return known->second.get();
  lock.unlock();
  std::unique_ptr<const RoutedModule> made;
  if (is_worth_binding(unit)) {
    const RouteSpec spec{.choice = spec_.choice, .bound_unit = unit};
    made = std::make_unique<const RoutedModule>(workspace_, module_, devices_, spec, Purpose::kUse, source_);
  }
  lock.lock();
  return bound_.try_emplace(unit, std::move(made)).first->second.get();
}

void RoutedModule::supersede(std::optional<size_t> unit) const {
  const Lock lock(mutex_);
  for (const auto& [index, made] : recipes_) {
    if (index != unit.value_or(index)) continue;
    for (const SharedRecipe& recipe : made) workspace_.engine().supersede(*recipe);
  }
}

}  // namespace kpk
