#include "loader/route.hpp"

#include <algorithm>
#include <tuple>

#include "arch/compatibility.hpp"
#include "compile/compiler.hpp"
#include "compile/ptxas_options.hpp"

namespace kpk {
namespace {

/// Within a major version, SASS from a newer toolkit loads on an older driver.
std::optional<std::string> driver_obstacle(std::string_view what, uint32_t toolkit_major, const Device& device) {
  if (device.driver_version == 0 || toolkit_major <= device.driver_version / 100) return std::nullopt;
  return cat(what, " CUDA ", toolkit_major, ", and the driver supports only ", format_version(device.driver_version));
}

Route route_by(const Image& image, const Device& device) {
  if (image.is_ptx()) return Route::kPtx;
  return image.arch.number == device.arch.number ? Route::kExactSass : Route::kCompatibleSass;
}

}  // namespace

const char* route_name(Route route) {
  switch (route) {
    case Route::kExactSass:
      return "exact-sass";
    case Route::kCompatibleSass:
      return "compatible-sass";
    case Route::kPtx:
      return "ptx";
    case Route::kNone:
      break;
  }
  return "none";
}

std::optional<std::string> image_obstacle(const Image& image, const Device& device, Policy policy) {
  if (!image.is_known()) return "stored in a form that needs a newer kpack";
  if (!image.is_ptx()) {
    if (auto obstacle = sass_obstacle(image.arch, device.arch)) return obstacle;
    if (policy == Policy::kPtx) return "KPACK_POLICY=ptx ignores SASS";
    return driver_obstacle("built with", image.version / 100, device);
  }
  if (auto obstacle = ptx_obstacle(image.arch, device.arch)) return obstacle;
  if (policy == Policy::kNoCompile) return "KPACK_POLICY=no-compile forbids compiling";
  try {
    translate_ptxas_options(image.options);
  } catch (const Error& error) {
    return error.what();
  }
  return driver_obstacle("kpack compiles with", compiler_major_version(), device);
}

Choice choose_route(const Module& module, const Device& device, Policy policy) {
  // The better route; within it the newest architecture, which has the most features.
  const auto merit = [&](const Choice& choice) {
    const bool demoted = policy == Policy::kExact && choice.route == Route::kCompatibleSass;
    return std::tuple(!demoted, -static_cast<int>(choice.route), choice.image->arch);
  };
  Choice best;
  for (const Image& image : module.images) {
    if (image_obstacle(image, device, policy)) continue;
    const Choice candidate{route_by(image, device), &image};
    if (best.image == nullptr || merit(candidate) > merit(best)) best = candidate;
  }
  return best;
}

std::string explain_refusal(const Module& module, const Device& device, Policy policy) {
  size_t width = 0;
  for (const Image& image : module.images) width = std::max(width, image.name().size());
  std::string text = cat(printable(module.name), " cannot run on ", device.describe());
  for (const Image& image : module.images) {
    text += cat("\n  ", image.name(), std::string(width + 2 - image.name().size(), ' '),
                image_obstacle(image, device, policy).value_or("fits"));
  }
  if (choose_route(module, device, Policy::kAuto).route != Route::kNone) {
    return text + "\nUnset KPACK_POLICY, or rebuild the package with the images that the policy needs.";
  }
  if (choose_route(module, Device{.arch = device.arch}, policy).route != Route::kNone) {
    return text + "\nUpgrade the driver, or add SASS from a toolkit as old as it to the package.";
  }
  return cat(text, "\nAdd ", device.arch.sm_name(), ", or plain PTX such as ", device.arch.compute_name(),
             ", to --arch and rebuild the package.");
}

}  // namespace kpk
