// Recipes for code that is no unit of a module, but is needed to serve one.
#pragma once

#include "recipes/routed_module.hpp"

namespace kpk {

/// A cubin with nothing in it, for each architecture of the module's.
Recipes empty_cubin_recipes(const RoutedModule& module);

/// Has the compiler's front end read the whole module, and make no code of it. It fails where the driver would have
/// refused the module. Null if that would cost as much as compiling the module.
SharedRecipe validation_recipe(const RoutedModule& module);

/// A unit's variables without its kernels, for each architecture. The kernels' code can later be bound to their
/// addresses. Empty where it could not, or where the kernels are cached.
Recipes data_module_recipes(const RoutedModule& module, size_t unit);
/// The names that those variables have in the code.
std::vector<std::string> compiled_variables(const RoutedModule& module, size_t unit);

/// A small text of kpack's own, by nvPTXCompiler. `name` is for messages.
SharedRecipe text_recipe(const Workspace& workspace, std::string text, const Device& device, std::string name);

}  // namespace kpk
