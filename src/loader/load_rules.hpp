// When code must be loaded, for the API and the adapter alike.
//
// kpack loads a module unit by unit, and so later than the driver would have loaded it. A program can tell in two ways:
// every load waits for the kernels that are running, and a load needs free device memory. These rules name the units
// that have to be loaded before the program asks for them, so that it cannot tell.
#pragma once

#include <string>
#include <vector>

#include "loader/settings.hpp"
#include "ptx/plan.hpp"

namespace kpk {

enum class LoadingMode {
  /// A module's variables get into a context with its first kernel. After that, asking for a variable, or for another
  /// kernel's handle or attributes, does not wait.
  kLazy,
  /// The driver loads all code at once, because it is too old to do otherwise unless it is told to.
  kEagerByDefault,
  /// The user has asked for that, by CUDA_MODULE_LOADING or CUDA_MODULE_DATA_LOADING.
  kEagerByRequest,
};

/// Initialises CUDA.
LoadingMode loading_mode();

/// What loading_mode() will give on a driver for this version of CUDA, such as 1202.
LoadingMode foreseen_loading_mode(uint32_t driver_version);

/// Whether all code must be loaded at once: the user has asked for eager loading, and has not waived that.
bool must_load_all(LoadingMode mode, const Settings& settings);

/// A kernel or variable of each unit that must be loaded as soon as the program uses any of the module. `waiting` is
/// the highest among the kernels that the program may launch.
///
/// | waiting    | Units                                                          |
/// | kNever     | Those with large variables                                     |
/// | kPossibly  | Also those with any variable that the host may ask for         |
/// | kForOthers | All. A unit with kernels and variables is named by one of each. |
std::vector<std::string> names_due(const ptx::Plan& plan, ptx::Waiting waiting);

}  // namespace kpk
