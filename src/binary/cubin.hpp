#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/arch.hpp"

namespace kpk {

struct KernelResources {
  uint32_t registers = 0;
  uint32_t shared_bytes = 0;  ///< Static shared memory, without what the system reserves.
  uint32_t stack_bytes = 0;   ///< The kernel's own frame, spills included.
  /// Instructions that spill or refill a register. Empty where an older toolkit did not record them.
  std::optional<uint32_t> spills;
  std::vector<uint32_t> parameter_sizes;
};

struct CubinKernel {
  std::string name;
  KernelResources resources;
};

/// What kpack needs to know about a file of SASS.
struct Cubin {
  Arch arch;                  ///< A cubin does not record the suffix "f".
  uint32_t virtual_arch = 0;  ///< The number of the PTX target that it was made from.
  uint32_t toolkit = 0;       ///< 100 * major + minor, or 0 if unknown.
  bool relocatable = false;
  std::vector<CubinKernel> kernels;  ///< In order of their names.
  std::vector<std::string> variables;

  /// Null if there is none.
  const CubinKernel* find_kernel(std::string_view name) const;
};

bool looks_like_cubin(std::string_view bytes);

/// Throws if `bytes` is not a whole cubin.
Cubin read_cubin(std::string_view bytes);

}  // namespace kpk
