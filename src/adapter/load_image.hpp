// Hands the driver what kpack has compiled for a program's module.
#pragma once

#include "adapter/split_module.hpp"
#include "driver/driver.hpp"

namespace kpk::adapter {

/// Loads `image` as a module in `context`, or with a null context as a library. A library shows its faults only at a
/// look-up, so `kernel` is looked up unless it is empty.
CUresult load_image(const std::string& image, const std::string& kernel, CUcontext context, void*& handle);

/// As opposed to a state of the GPU or the context, which no other image would change.
bool blames_image(CUresult result);

/// For when the driver refuses what `jobs` gave. Says whether any of it came from a cache and will be compiled afresh.
bool distrust_cache(const std::vector<std::shared_ptr<Job>>& jobs);

/// Compiles and loads all of `code` as one real module or library. Throws if the driver's compiler should try instead.
CUresult load_whole(SplitModule& code, CUcontext context, void*& handle);

}  // namespace kpk::adapter
