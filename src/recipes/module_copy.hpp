#pragma once

#include "recipes/workspace.hpp"
#include "select/shared_choice.hpp"

namespace kpk {

/// A module that needs nothing of the program's. It lists all the images, but has the bytes of the chosen ones only.
struct ModuleCopy {
  /// Scans the PTX unless the cache has its plan. Throws if it is damaged.
  ModuleCopy(const Workspace& workspace, const Module& original, std::string name, const SharedChoice& shared);

  Module module;  ///< With the PTX's kernels.
  std::shared_ptr<PtxSource> source;
};

}  // namespace kpk
