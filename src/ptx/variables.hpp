#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kpk::ptx {

/// A module that has only these variables of clean `text`, with their initial values. It has none unless they are all
/// small, plain data in global memory: not constant, not managed, and with no address in an initialiser.
std::string variables_alone(std::string_view text, const std::vector<std::string>& names);

}  // namespace kpk::ptx
