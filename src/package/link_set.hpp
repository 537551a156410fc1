// Relocatable device code (-rdc), which becomes one module that the driver links for each GPU.
#pragma once

#include <string_view>
#include <vector>

#include "package/module.hpp"

namespace kpk {

/// A link set for each PTX architecture that all `pieces` can serve, where each gives its newest PTX that is no
/// newer. None if a piece has no PTX.
std::vector<Image> make_link_sets(const std::vector<Module>& pieces);

/// A single unit, with the names of all pieces.
ptx::Plan plan_link_set(std::string_view link_set);

}  // namespace kpk
