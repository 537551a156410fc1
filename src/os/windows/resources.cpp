#include "os/resources.hpp"

#include <algorithm>
#include <numeric>

#include "os/process.hpp"
#include "os/windows/system.hpp"

namespace kpk {
namespace {

/// Of the job that this process is in, as those of a container are.
uint64_t job_memory_limit() {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &limits, sizeof limits, nullptr);
  return (limits.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0 ? limits.JobMemoryLimit
                                                                                      : kUnlimited;
}

}  // namespace

std::vector<unsigned> allowed_cpus() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  // A mask covers one group of 64 CPUs, and the children of a process that is not pinned spread over all groups.
  const bool is_pinned = own != all && own != 0;
  std::vector<unsigned> cpus(is_pinned ? 8 * sizeof own
                                       : std::max<DWORD>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1));
  std::iota(cpus.begin(), cpus.end(), 0);
  if (is_pinned) std::erase_if(cpus, [&](unsigned cpu) { return ((own >> cpu) & 1) == 0; });
  return cpus;
}

Resources available_resources() {
  MEMORYSTATUSEX memory{.dwLength = sizeof memory};
  GlobalMemoryStatusEx(&memory);
  const auto cpus = static_cast<unsigned>(allowed_cpus().size());
  return {cpus, std::min<uint64_t>(memory.ullTotalPhys, job_memory_limit()), cpus};
}

uint64_t free_memory() {
  MEMORYSTATUSEX memory{.dwLength = sizeof memory};
  return GlobalMemoryStatusEx(&memory) != 0 ? memory.ullAvailPhys : kUnlimited;
}

std::string host_identity() { return environment_variable("COMPUTERNAME").value_or(""); }

bool has_memory_rlimit() { return job_memory_limit() != kUnlimited; }

uint64_t address_space_left() { return kUnlimited; }

}  // namespace kpk
