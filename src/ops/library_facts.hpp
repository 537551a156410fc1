// What a verdict needs to know about a library that its modules do not show.
#pragma once

#include <span>

#include "package/module.hpp"

namespace kpk::ops {

struct LibraryFacts {
  std::string_view pattern;  ///< Of the file's name.
  std::string_view product;
  bool picks_by_gpu = false;  ///< It has modules for each GPU, and loads only those that fit.
  std::string_view caution;   ///< About running it from PTX.
};

/// Null unless it is one of NVIDIA's libraries.
const LibraryFacts* facts_of_library(std::string_view path);

/// Whether the module is NCCL, linked into another library. That uses it only for work on several GPUs.
bool is_nccl(const Module& module);

/// For each of one file's modules: whether it has no image for the GPU, in a library that has others for that GPU and
/// will not load this one. Where the facts do not say, that is a file with many modules, of which some share no GPU
/// or are only for later GPUs. A copy of NCCL counts too.
std::vector<bool> find_modules_for_other_gpus(std::string_view path, std::span<const Module> modules, Arch gpu);

}  // namespace kpk::ops
