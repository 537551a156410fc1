// Decides whether a function reads only the `.const` variables that it names.
#pragma once

#include <unordered_map>

#include "ptx/outline.hpp"

namespace kpk::ptx {

/// The `.const` variables that a function names, each with its size as in Item::bytes.
using ConstantSizes = std::unordered_map<std::string_view, uint64_t>;

/// Whether `function` may use an address in constant memory that it has not taken from one of `named`: a pointer that
/// it was given or has loaded, or a fixed offset past a variable's end. A variable index is taken to stay inside its
/// array, as every source language requires.
bool may_reach_any_constant(const Item& function, const ConstantSizes& named);

}  // namespace kpk::ptx
