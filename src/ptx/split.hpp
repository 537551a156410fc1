#pragma once

#include <string_view>

#include "ptx/plan.hpp"

namespace kpk::ptx {

/// The option among a module's `ptxas_options` under which a kernel's code depends on its neighbours, or empty.
std::string_view whole_module_option(std::string_view ptxas_options);

/// Whether code that is compiled with these options may get a variable's address other than in the usual way, so that
/// it cannot be bound to a variable elsewhere.
bool moves_addresses(std::string_view ptxas_options);

/// Cuts clean PTX into units without changing its behaviour: kernels that reach the same variable stay
/// together, and a module with indirect calls, a function's address or anything unknown stays whole.
/// Throws if `text` is not PTX or is cut short.
Plan split_module(std::string_view text, std::string_view ptxas_options = {});

}  // namespace kpk::ptx
