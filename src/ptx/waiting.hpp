// Which kernels may wait for something outside themselves.
//
// The driver makes every load wait for the kernels that are running. If one of those waits in turn for the loading
// thread, or for the kernel that is being loaded, the program hangs. So kpack may put a load off only while no such
// kernel can be running.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "ptx/outline.hpp"

namespace kpk::ptx {

/// In ascending order of danger. The numbers are stored in plans.
enum class Waiting : uint8_t {
  /// No loop in the kernel or its callees depends on memory that others can change.
  kNever = 0,
  /// Some loop may. Most such kernels wait only for their own blocks, as a single-pass scan does.
  kPossibly = 1,
  /// It polls a place that it never writes, so only the host or another kernel can release it.
  kForOthers = 2,
};

/// It leaves out the kernels that never wait.
using WaitingKernels = std::map<std::string, Waiting, std::less<>>;

/// Whether it is one of the functions that the driver supplies. None of them waits for the program.
inline bool is_system_call(std::string_view name) {
  return name == "vprintf" || name == "malloc" || name == "free" || name == "__assertfail";
}

/// Of one module, or of all the pieces of a device link.
WaitingKernels find_waiting_kernels(std::span<const Outline> modules);

}  // namespace kpk::ptx
