// Turns imported modules into a package's.
#pragma once

#include <functional>

#include "package/module.hpp"

namespace kpk {

/// zstd's level. It packs about 1 MB a second on a core, and is no slower to read than a low one.
constexpr int kDefaultCompression = 19;

using PlanSource = std::function<ptx::Plan(const Image&)>;

/// Lists the module's kernels and variables, and notes which toolkit made each SASS image. It reads every
/// image, and throws if one is damaged.
void index_module(Module& module, const PlanSource& plan_of);

/// Indexes the module, and stores its images compressed and in a fixed order, PTX cleaned and with its
/// plan. The result depends on the code alone, not on how it was stored before.
void pack_module(Module& module, int level = kDefaultCompression);

/// From `text`, which is what read_ptx() gave.
ptx::Plan make_plan(const Image& image, std::string_view text);

/// The plan that the image carries, or one made from its text if that is missing or from another splitter.
ptx::Plan plan_of(const Image& image);

}  // namespace kpk
