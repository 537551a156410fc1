#include "select/shared_choice.hpp"

#include <algorithm>
#include <set>

namespace kpk {
namespace {

/// Empty unless every device would move from the same SASS to the same PTX.
SharedChoice choose_upgrade_for_all(const Module& module, const std::vector<Device>& devices, const Rules& rules) {
  const SharedChoice shared{choose_upgrade(module, devices[0], rules).image,
                            choose_route(module, devices[0], rules).image, devices};
  const auto agrees = [&](const Device& device) {
    return choose_upgrade(module, device, rules).image == shared.ptx &&
           choose_route(module, device, rules).image == shared.sass;
  };
  return shared.ptx != nullptr && std::ranges::all_of(devices, agrees) ? shared : SharedChoice();
}

}  // namespace

bool has_sass_for_all(const Module& module, const std::vector<Device>& devices) {
  return std::ranges::all_of(devices, [&](const Device& device) {
    const Route route = choose_route(module, device, {}).route;
    return route == Route::kExactSass || route == Route::kCompatibleSass;
  });
}

SharedChoice choose_for_all(const Module& module, const std::vector<Device>& devices, const Rules& rules) {
  if (const Image* const opaque = module.opaque_image()) return {.reason = "it holds " + describe_unreadable(*opaque)};
  SharedChoice shared;
  std::set<const Image*> images;  // Null stands for any SASS.
  for (const Device& device : devices) {
    const Choice choice = choose_route(module, device, rules);
    if (choice.route == Route::kNone && choose_route(module, device, {}).compiles()) {
      return {.reason = cat("KPACK_COMPILER rules out the only compiler for ", device.arch.sm_name())};
    }
    // A GPU that nothing fits fails alone, as it would without kpack.
    if (choice.compiles()) {
      shared.devices.push_back(device);
      images.insert(choice.image);
    } else if (choose_route(module, device, {}).route != Route::kNone) {
      images.insert(nullptr);
    }
  }
  if (images.size() > 1) {
    return {.reason = "this machine's GPUs need different images; choose one kind with CUDA_VISIBLE_DEVICES",
            .is_mixed = true};
  }
  if (!images.empty()) shared.ptx = *images.begin();
  return shared.ptx != nullptr ? shared : choose_upgrade_for_all(module, devices, rules);
}

std::vector<SharedChoice> choose_for_each_kind(const Module& module, const std::vector<Device>& devices,
                                               const Rules& rules) {
  std::vector<SharedChoice> choices{choose_for_all(module, devices, rules)};
  if (!choices[0].is_mixed) return choices;
  choices.clear();
  for (const Device& device : devices) choices.push_back(choose_for_all(module, {device}, rules));
  return choices;
}

}  // namespace kpk
