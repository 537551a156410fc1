#include "ops/library_facts.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "arch/compatibility.hpp"
#include "binary/cubin.hpp"
#include "os/paths.hpp"

namespace kpk::ops {
namespace {

// The first row that matches counts. Those that pick by GPU were seen to run on Hopper beside modules that it cannot
// load, apart from NCCL and CUPTI, whose such modules are each for one generation. cuSPARSE and cuSOLVER for CUDA 11 do
// not: making a handle fails.
constexpr auto kLibraries = std::to_array<LibraryFacts>({
    {"cudnn*.so.8.[0-5].*", "cuDNN", true, "From its PTX, one algorithm of cuDNN 8.1 gives NaN on Hopper."},
    {"cudnn*", "cuDNN", true},
    {"cublas*", "cuBLAS", true},
    {"cufft*", "cuFFT", true},
    {"cusparse*[._]12*", "cuSPARSE", true},
    {"cusparse*", "cuSPARSE"},
    {"cusolver*", "cuSOLVER"},
    {"curand*", "cuRAND"},
    {"nccl*", "NCCL", true},
    {"cupti*", "CUPTI", true},
    {"nvjpeg*", "nvJPEG"},
});

// With fewer, the modules show no pattern.
constexpr size_t kFewestModules = 32;

bool has_modules_that_share_no_gpu(std::span<const Module> modules) {
  std::set<std::set<uint32_t>> kinds;
  for (const Module& module : modules) {
    std::set<uint32_t> archs;
    for (const Image& image : module.images) {
      if (image.kind == Image::Kind::kSass) archs.insert(image.arch.number);
    }
    if (!archs.empty()) kinds.insert(archs);
  }
  return modules.size() >= kFewestModules && std::ranges::any_of(kinds, [&](const auto& one) {
           return std::ranges::any_of(
               kinds, [&](const auto& other) { return std::ranges::find_first_of(one, other) == one.end(); });
         });
}

bool has_image_for(const Module& module, Arch gpu) {
  return module.opaque_image() != nullptr || std::ranges::any_of(module.images, [&](const Image& image) {
           return !(image.is_ptx() ? why_not_ptx : why_not_sass)(image.arch, gpu);
         });
}

/// In a large library that serves the GPU, such a module holds what only later GPUs can do.
bool is_for_later_gpus(const Module& module, std::span<const Module> all, Arch gpu) {
  const auto is_later = [&](const Image& image) { return image.arch.number > gpu.number; };
  return all.size() >= kFewestModules && std::ranges::all_of(module.images, is_later);
}

}  // namespace

bool is_nccl(const Module& module) {
  const auto sass = std::ranges::find(module.images, Image::Kind::kSass, &Image::kind);
  if (sass == module.images.end() || !sass->is_known()) return false;
  const std::vector<CubinKernel> kernels = read_cubin(sass->code.read()).kernels;
  return !kernels.empty() &&
         std::ranges::all_of(kernels, [](const CubinKernel& kernel) { return contains(kernel.name, "nccl"); });
}

const LibraryFacts* facts_of_library(std::string_view path) {
  const std::string name = lower(base_name(path.substr(path.rfind('!') + 1)));
  // Other projects name their own files after the library that they call, as in "_cublas.so".
  const bool is_library = name.ends_with(".dll") || (name.starts_with("lib") && contains(name, ".so"));
  const std::string_view stem = std::string_view(name).substr(name.starts_with("lib") ? 3 : 0);
  const auto found = std::ranges::find_if(kLibraries, [&](const LibraryFacts& facts) {
    return glob_matches(std::string(facts.pattern), std::string(stem));
  });
  return is_library && found != kLibraries.end() ? &*found : nullptr;
}

std::vector<bool> find_modules_for_other_gpus(std::string_view path, std::span<const Module> modules, Arch gpu) {
  std::vector<bool> lacks_image;
  for (const Module& module : modules) lacks_image.push_back(!has_image_for(module, gpu));
  const LibraryFacts* const facts = facts_of_library(path);
  const bool picks = (facts != nullptr && facts->picks_by_gpu) || has_modules_that_share_no_gpu(modules);
  const bool has_any = std::ranges::count(lacks_image, false) > 0;
  if (!has_any) return std::vector(modules.size(), false);
  if (picks) return lacks_image;
  const bool is_only_gap = std::ranges::count(lacks_image, true) == 1;
  for (size_t i = 0; i < modules.size(); ++i) {
    if (!lacks_image[i]) continue;
    lacks_image[i] = is_for_later_gpus(modules[i], modules, gpu) || (is_only_gap && is_nccl(modules[i]));
  }
  return lacks_image;
}

}  // namespace kpk::ops
