#pragma once

#include <string_view>

#include "ptx/plan.hpp"

namespace kpk::ptx {

/// Cuts clean PTX into units without changing its behaviour: kernels that reach the same variable stay
/// together, and a module with indirect calls, a function's address or anything unknown stays whole.
/// Throws if `text` is not PTX or is cut short.
Plan split_module(std::string_view text);

}  // namespace kpk::ptx
