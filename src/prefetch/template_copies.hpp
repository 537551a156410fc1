#pragma once

#include "package/name_index.hpp"
#include "select/route.hpp"

namespace kpk {

/// The profile, and after it a line for each other copy of its template kernels that the program might launch instead.
///
/// Each source file that instantiates a template has a copy in its module. Unless the template is static, the host's
/// linker makes one function of them, and the CUDA runtime picks a copy for that anew in each run. Copies often differ
/// in such things as the numbers of their line information, and are then different units.
Profile with_template_copies(Profile profile, const std::vector<Module>& modules, const NameIndex& kernels,
                             const Device& device, const Rules& rules);

}  // namespace kpk
