#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/quantity.hpp"

namespace kpk {

struct Resources {
  unsigned cpus = UINT32_MAX;
  uint64_t memory = kUnlimited;
  unsigned cpus_in_mask = UINT32_MAX;  ///< More than `cpus` under a quota.
};

/// What this process may use, by its affinity, control groups or job, and address-space limit.
Resources available_resources();

/// How much more memory this process and its children can take now, on the machine and in their control groups. It
/// reads several files.
uint64_t free_memory();

/// The numbers of the CPUs that this process may run on.
std::vector<unsigned> allowed_cpus();

/// The same for the processes of one container, or of a host outside its containers, until it is restarted.
std::string host_identity();

/// Whether `ulimit -v` or `ulimit -d` is set, under which an allocation can fail.
bool has_memory_rlimit();

/// How much more this process may map before it reaches its address-space limit (`ulimit -v`).
uint64_t address_space_left();

}  // namespace kpk
