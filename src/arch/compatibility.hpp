// Which code runs on which device. Each function gives the reason why it does not, or nothing if it does.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "arch/arch.hpp"

namespace kpk {

std::optional<std::string> why_not_sass(Arch sass, Arch device);
std::optional<std::string> why_not_ptx(Arch ptx, Arch device);

/// What to compile `ptx` for so that it runs on `device`, given that it can.
Arch compile_target(Arch ptx, Arch device);

/// "sm_90" if a compiler with these targets has the device's, or else the newest "compute_" name that reaches it.
/// Throws if there is neither.
std::string best_target(Arch device, std::span<const int> supported);

}  // namespace kpk
