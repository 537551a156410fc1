// Which of a module's images a device gets, and through which compiler. It reads no image and asks no
// driver.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "select/compiler_choice.hpp"

namespace kpk {

enum class Route { kExactSass, kCompatibleSass, kPtx, kDriver, kNone };

/// "exact-sass".
const char* route_name(Route route);

struct Choice {
  Route route = Route::kNone;
  const Image* image = nullptr;

  /// Whether kpack compiles it, by either compiler. An opaque image goes to the driver as it is.
  bool compiles() const { return (route == Route::kPtx || route == Route::kDriver) && image->is_ptx(); }
};

/// Why the device cannot have `image`, which is the module's, or nothing.
std::optional<std::string> why_not_image(const Module& module, const Image& image, const Device& device,
                                         const Rules& rules);

/// Every way to the device, the best first.
std::vector<Choice> rank_routes(const Module& module, const Device& device, const Rules& rules);
/// For devices whose best route takes the same image. Route::kPtx then means kpack's own compiler for those that
/// have one.
std::vector<Choice> rank_routes(const Module& module, const std::vector<Device>& devices, const Rules& rules);

Choice choose_route(const Module& module, const Device& device, const Rules& rules);

/// The PTX that is to replace compatible SASS under Policy::kUpgrade, if there is any that is as new as it.
Choice choose_upgrade(const Module& module, const Device& device, const Rules& rules);

/// Why the module takes its route, in a line.
std::string explain_choice(const Module& module, const Device& device, const Rules& rules);

/// Says so if the PTX chosen is older than SASS that the module has for an older GPU: host code that dispatches
/// on the device's capability then expects features that the PTX lacks.
std::optional<std::string> old_ptx_warning(const Module& module, const Device& device, const Choice& choice);

/// Who has built a module, and so who could build it again.
enum class Maker { kUser, kAnybody };

/// For a module with no route: the device, each image and why it was passed over, and the remedy.
std::string explain_no_route(const Module& module, const Device& device, const Rules& rules,
                             Maker maker = Maker::kUser);

/// For a module that is left to the driver: whether that may find SASS for the device in it.
bool may_have_sass(const Module& module, const Device& device);

}  // namespace kpk
