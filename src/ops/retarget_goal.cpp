#include "ops/retarget_goal.hpp"

#include <algorithm>

#include "arch/catalogue.hpp"
#include "ops/library_facts.hpp"
#include "package/pack.hpp"

namespace kpk::ops {
namespace {

/// Empty where there is no driver.
std::vector<Device> local_devices() {
  try {
    return distinct_devices();
  } catch (const Error&) {
    return {};
  }
}

std::vector<Gpu> read_gpus(const DeviceFlags& flags, const Rules& rules) {
  std::vector<Gpu> gpus = named_or_local_gpus(flags, rules);
  raise_drivers(gpus);
  const Module any_ptx{.images = {oldest_ptx()}};
  const bool lacks_driver = std::ranges::any_of(gpus, [](const Gpu& gpu) { return gpu.driver.empty(); });
  const std::vector<Device> local = lacks_driver ? local_devices() : std::vector<Device>();
  for (Gpu& gpu : gpus) {
    Device& device = gpu.device = {gpu.device.arch, gpu.device.driver_version};
    // A GPU that is newer than this machine's driver is in another machine.
    if (gpu.driver.empty() && !local.empty() && local[0].driver_version >= first_toolkit(device.arch).value_or(0))
      device.driver_version = local[0].driver_version;
    if (const auto reason = why_not_image(any_ptx, any_ptx.images[0], device, {}))
      fail(ErrorKind::kInvalidArgument, "cannot retarget for ", device.describe(), ": ", *reason);
  }
  return gpus;
}

}  // namespace

bool has_sass_for(const Module& module, const Device& device) {
  const Route route = choose_route(module, device, {}).route;
  return route == Route::kExactSass || route == Route::kCompatibleSass;
}

RetargetGoal::RetargetGoal(const RetargetOptions& options, Loader& own)
    : loader(own), rules(own.settings().rules), gpus(read_gpus(options.device, rules)) {
  bool all_know_zstd = true;
  for (const Gpu& gpu : gpus) {
    // With no driver known, the oldest is the first that loads what the compiler makes.
    Device oldest = gpu.device;
    const Compiler* const compiler = find_compiler(oldest_ptx(), oldest, rules);
    if (oldest.driver_version == 0 && compiler != nullptr)
      oldest.driver_version = compiler->facts().toolkit / 100 * 100;
    all_know_zstd = all_know_zstd && driver_decodes(Encoding::kZstd, oldest);
  }
  encoding = all_know_zstd ? Encoding::kZstd : Encoding::kLz4Block;
  if (!options.device.driver.empty()) old_encoding = encoding;

  const std::string dropped = lower(options.drop);
  std::vector<std::string_view> words = split(dropped, ",; \t\r\n");
  drops_other_sass = std::erase(words, "others") > 0;
  if (!words.empty()) drop = parse_arch_list(join(words, ","), [] { return std::vector<Arch>(); });
  for (const Arch arch : drop.sass) {
    if (std::ranges::any_of(gpus, [&](const Gpu& gpu) { return gpu.device.arch.number == arch.number; }))
      fail(ErrorKind::kInvalidArgument, arch.sm_name(),
           " is both to be added and to be dropped; take it out of one list");
  }
  if (!options.profiles.empty()) profile.emplace(read_profiles(options.profiles));
  if (profile && profile->lines().empty())
    fail(ErrorKind::kInvalidArgument, "the profile names no kernel. Record it with 'kpack run --record'");
}

Choice RetargetGoal::route_for(const Module& module, Device& device) const {
  const Choice own = choose_route(module, device, rules);
  if (own.route == Route::kPtx) return own;
  for (const Device& local : local_devices()) {
    // The driver's code suits the drivers of its own major version.
    if (local.arch != device.arch || !driver_loads(local.driver_version, device)) continue;
    device = local;
    return choose_route(module, device, rules.with(Policy::kAuto, CompilerKind::kDriver));
  }
  if (const auto reason = why_not_nvptx(oldest_ptx(), device, rules);
      reason && choose_route(module, device, {}).compiles()) {
    fail(ErrorKind::kNoDevice, "cannot retarget for ", device.describe(), ": ", *reason,
         ". Set KPACK_PTXAS to a ptxas that suits both the GPU and its driver, or name a newer --driver. For CUDA 12, "
         "the wheel nvidia-cuda-nvcc-cu12 has one.");
  }
  return own;
}

bool RetargetGoal::wants(const Module& module) const {
  if (!profile || module.opaque_image() != nullptr) return true;
  Module indexed = module;
  if (std::ranges::any_of(module.images, &Image::is_ptx))
    std::erase_if(indexed.images, [](const Image& image) { return !image.is_ptx(); });
  if (indexed.kernels.empty()) index_module(indexed, [&](const Image& image) { return loader.plan_for(image); });
  return !profile->match(indexed.kernels).empty();
}

std::vector<std::vector<Device>> RetargetGoal::devices_for(const std::string& file, Host host,
                                                           std::span<const Module> modules) const {
  std::vector<std::vector<Device>> devices(modules.size());
  for (const Gpu& gpu : gpus) {
    if (gpu.is_implied && gpu.needs_arm_host && host == Host::kX86) continue;
    const std::vector<bool> is_for_others = find_modules_for_other_gpus(file, modules, gpu.device.arch);
    for (size_t i = 0; i < modules.size(); ++i) {
      const bool has_never_run =
          gpu.is_implied && choose_route(modules[i], {gpu.device.arch}, {}).route == Route::kNone;
      if (!is_for_others[i] && !has_never_run) devices[i].push_back(gpu.device);
    }
  }
  return devices;
}

}  // namespace kpk::ops
