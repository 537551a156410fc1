// What the user has asked of `kpack retarget`.
#pragma once

#include "arch/arch_list.hpp"
#include "ops/retarget.hpp"
#include "package/line_index.hpp"

namespace kpk::ops {

struct RetargetGoal {
  /// `own` has the search for compilers. Throws for a request that makes no sense.
  RetargetGoal(const RetargetOptions& options, Loader& own);

  /// The way by which the module gets SASS: by a compiler of kpack's, or else by the driver's for a GPU that is here.
  /// `device` then gets that GPU's ordinal. Throws if there is no compiler at all for the device.
  Choice route_for(const Module& module, Device& device) const;
  /// Whether the profiles name any of its kernels, or there are none.
  bool wants(const Module& module) const;
  /// For each module of a file: the GPUs that it is to have SASS for.
  std::vector<std::vector<Device>> devices_for(const std::string& file, Host host,
                                               std::span<const Module> modules) const;

  Loader& loader;
  const Rules rules;
  std::vector<Gpu> gpus;
  ArchList drop;
  bool drops_other_sass = false;        ///< All that none of the GPUs runs.
  Encoding encoding = Encoding::kZstd;  ///< Of new images.
  /// Of old images that have to make room. Older GPUs' drivers may not know zstd, unless the user has said so.
  Encoding old_encoding = Encoding::kLz4Block;
  std::optional<LineIndex> profile;
};

bool has_sass_for(const Module& module, const Device& device);

}  // namespace kpk::ops
