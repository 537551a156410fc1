// How a device link becomes recipes: a compiler takes each piece, and a linker joins the cubins.
#pragma once

#include "engine/engine.hpp"
#include "package/module.hpp"

namespace kpk {

/// The relocatable cubin of one PTX image. Throws for an option that the compiler cannot honour.
Recipe piece_recipe(const Compiler& compiler, const Image& ptx, Arch device, std::string label, std::string module,
                    bool is_reproducible = false);

/// Turns `whole`, which describes a link set as one compile, into the link of its pieces. `text` is
/// the hash of the set.
Recipe link_recipe(const Engine& engine, Recipe whole, Hash128 text, int ordinal);

}  // namespace kpk
