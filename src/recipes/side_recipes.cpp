#include "recipes/side_recipes.hpp"

#include <algorithm>

#include "compiler/driver_compiler.hpp"
#include "ptx/variables.hpp"

namespace kpk {
namespace {

/// Gives the recipe the target's compiler, and its key for a text with this hash.
SharedRecipe complete(const RoutedModule& module, const RoutedModule::Target& target, Hash128 text, Recipe recipe) {
  recipe.key = target.compiler->key_for(text, recipe.options);
  recipe.compiler = target.compiler;
  recipe.module = module.module().name;
  return module.workspace().own(std::move(recipe), target.ordinal);
}

}  // namespace

Recipes empty_cubin_recipes(const RoutedModule& module) {
  const auto read_text = [] { return SharedBytes{kEmptyModule}; };
  Recipes recipes;
  for (RoutedModule::Target target : module.targets()) {
    if (!target.compiler->facts().is_installed) target.compiler = &driver_compiler();
    Recipe recipe{.options = {{target.options.target.number}}, .read_text = read_text};
    recipes.push_back(complete(module, target, hash128(kEmptyModule), std::move(recipe)));
  }
  return recipes;
}

SharedRecipe validation_recipe(const RoutedModule& module) {
  const RoutedModule::Target& target = module.targets()[0];
  if (module.unit_count() == 1 || !target.compiler->facts().can_pick_entry) return nullptr;
  const auto read_text = [source = module.source()] {
    return SharedBytes::own(*source->text() + ".entry kpack_validation()\n{\nret;\n}\n");
  };
  // Parsing takes about a tenth of the memory that compiling does.
  const Blob& code = module.image().code;
  Recipe recipe{.options = target.options, .read_text = read_text, .bytes = code.size / 10};
  // The compiler reads the whole text, and makes code for this one kernel.
  recipe.options.ptxas.emplace_back("--entry=kpack_validation");
  return complete(module, target, hash128(code.stored.view), std::move(recipe));
}

std::vector<std::string> compiled_variables(const RoutedModule& module, size_t unit) {
  std::vector<std::string> names;
  const ptx::Binding* const binding = module.plan()->binding_of(unit);
  for (const std::string& name : (binding != nullptr ? binding->data : module.plan()->units[unit]).variables)
    names.push_back(module.compiled_name(name));
  return names;
}

Recipes data_module_recipes(const RoutedModule& module, size_t unit) {
  if (const RoutedModule* const bound = module.bound(unit)) return bound->recipes(bound->unit_count() - 1);
  const ptx::Unit& planned = module.plan()->units[unit];
  // The kernels bring a copy of the variables along, for which there may be no room by then.
  if (planned.variables.empty() || planned.kernels.empty() || planned.has_large_variables() ||
      module.image().needs_link() || !module.can_bind()) {
    return {};
  }
  // Kernels that are cached cost less to load than their variables would to compile.
  const auto is_cached = [&](const SharedRecipe& recipe) {
    return module.workspace().engine().has_code(*recipe, Engine::Check::kExists);
  };
  if (std::ranges::all_of(module.recipes(unit), is_cached)) return {};

  const auto read_text = [source = module.source(), unit, names = compiled_variables(module, unit)] {
    return SharedBytes::own(ptx::variables_alone(source->read(unit).view, names));
  };
  Recipes recipes;
  for (const RoutedModule::Target& target : module.targets()) {
    Recipe recipe{.options = target.options, .read_text = read_text, .data_bytes = planned.data_bytes};
    recipes.push_back(complete(module, target, hash128("variables of " + planned.hash.hex()), std::move(recipe)));
  }
  return recipes;
}

SharedRecipe text_recipe(const Workspace& workspace, std::string text, const Device& device, std::string name) {
  const SharedBytes kept = SharedBytes::own(std::move(text));
  Recipe recipe{.compiler = &nvptx_compiler(),
                .options = {device.arch},
                .read_text = [kept] { return SharedBytes(kept); },
                .module = std::move(name)};
  recipe.key = recipe.compiler->key_for(hash128(kept.view), recipe.options);
  return workspace.own(std::move(recipe), device.ordinal);
}

}  // namespace kpk
