#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kpk::ptx {

/// A module that has only these variables of clean `text`, with their initial values. It has none unless they are all
/// plain data in global memory: not constant, not managed, and with no address in an initialiser.
std::string variables_alone(std::string_view text, const std::vector<std::string>& names);

/// Whether a variable is one that host code has no name for: a string, a table of the compiler's, or a function's
/// static variable.
bool is_compilers_own(std::string_view variable);

}  // namespace kpk::ptx
