#pragma once

#include <vector>

#include "ptx/plan.hpp"

namespace kpk {

/// The units that a program is most likely to ask for after the kernel `name` of unit `wanted`, the likeliest
/// first: its template's nearest instances, and other templates with the same arguments. It leaves out those
/// that would take much longer to compile than `wanted`.
std::vector<size_t> guess_units(const ptx::Plan& plan, size_t wanted, std::string_view name, size_t most);

}  // namespace kpk
