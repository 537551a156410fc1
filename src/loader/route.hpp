// Which of a module's images a device gets. Pure: it reads no image and asks no driver.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/device.hpp"
#include "package/module.hpp"

namespace kpk {

enum class Route { kExactSass, kCompatibleSass, kPtx, kNone };

/// "exact-sass".
const char* route_name(Route route);

enum class Policy {
  kAuto,       ///< Exact SASS, compatible SASS, PTX.
  kExact,      ///< PTX before compatible SASS.
  kPtx,        ///< No SASS.
  kNoCompile,  ///< No PTX.
};

struct Choice {
  Route route = Route::kNone;
  const Image* image = nullptr;
};

/// Why the device cannot have `image`, or nothing.
std::optional<std::string> image_obstacle(const Image& image, const Device& device, Policy policy);

Choice choose_route(const Module& module, const Device& device, Policy policy);

/// For a module with no route: the device, each image and why it was passed over, and the remedy.
std::string explain_refusal(const Module& module, const Device& device, Policy policy);

}  // namespace kpk
