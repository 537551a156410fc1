#pragma once

#include <string>
#include <vector>

#include "arch/arch_list.hpp"

namespace kpk::ops {

struct CompiledSource {
  std::string fatbin;
  std::string warnings;  ///< All that nvcc wrote.
};

/// Compiles one .cu file to a fatbin whose bytes do not depend on where the file lies. With no
/// architectures, nvcc chooses. Throws with nvcc's errors.
CompiledSource compile_source(const std::string& path, const ArchList& archs, const std::vector<std::string>& flags,
                              unsigned threads);

}  // namespace kpk::ops
