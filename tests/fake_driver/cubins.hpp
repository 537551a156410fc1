// The fake driver's reading of cubins. It trusts them, as the real driver does.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace fake {

struct Kernel {
  uint64_t shared_bytes = 0;
  std::vector<uint32_t> parameter_sizes;
};

struct Cubin {
  unsigned arch = 0;
  bool is_arch_specific = false;
  bool is_relocatable = false;
  std::map<std::string, Kernel> kernels;
  std::map<std::string, uint64_t> variable_sizes;
  std::set<std::string> initialised;  ///< Those of the variables in global memory that have an initialiser.
};

bool is_cubin(const void* image);

/// A copy of its bytes. The driver is given no length, and takes it from the header.
std::string cubin_at(const void* image);

Cubin parse_cubin(const std::string& bytes);

}  // namespace fake
