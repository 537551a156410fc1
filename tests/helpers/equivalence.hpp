// Checks that cutting a module into units leaves each kernel's machine code as it was.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "arch/arch.hpp"
#include "ptx/plan.hpp"

namespace kpk::test {

struct Comparison {
  size_t kernels = 0;
  size_t identical = 0;  ///< Kernels whose bytes are equal even before addresses are resolved.
  std::vector<std::string> differences;
};

/// Compares each function in `unit` with the same one in `whole`, both cubins for sm_70 or later. Every
/// address in a constant bank or a relocation is resolved to a symbol and compared, whether or not its bits
/// differ; no bit is ignored.
void compare_cubins(std::string_view whole, std::string_view unit, const ptx::Plan& plan, Comparison& result);

/// Compiles clean PTX whole and as units, and compares them.
Comparison compare_with_units(const std::string& text, const std::vector<std::string>& options, Arch target,
                              unsigned threads);

}  // namespace kpk::test
