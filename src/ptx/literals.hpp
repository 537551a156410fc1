// Decides which string literals may be repeated in several units.
#pragma once

#include <functional>

#include "ptx/address_flow.hpp"

namespace kpk::ptx {

/// What the analysis of one function has to know of the rest of its module.
struct ModuleScope {
  /// Whether anything at module scope has this name.
  std::function<bool(std::string_view)> declares;
  /// Whether this is the driver's own vprintf or __assertfail, which only read through their arguments.
  std::function<bool(std::string_view)> only_reads;
};

/// Those of `literals` that `function` could tell from a copy: it may write them, or their address may go anywhere
/// but to loads and to the functions that only read.
NameSet escaping_literals(const Item& function, const NameSet& literals, const ModuleScope& scope);

}  // namespace kpk::ptx
