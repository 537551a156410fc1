#pragma once

#include <string>
#include <vector>

#include "arch/arch_list.hpp"

namespace kpk::tool {

/// Compiles one .cu file to a fatbin whose bytes do not depend on where the file lies. With no
/// architectures, nvcc chooses. Passes on nvcc's warnings, and throws with its errors.
std::string compile_source(const std::string& path, const ArchList& archs, const std::vector<std::string>& flags,
                           unsigned threads);

}  // namespace kpk::tool
