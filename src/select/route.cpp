#include "select/route.hpp"

#include <algorithm>
#include <tuple>

#include "arch/catalogue.hpp"
#include "arch/compatibility.hpp"

namespace kpk {
namespace {

/// A GPU that is really there has a driver that knows it.
std::optional<std::string> why_not_assumed_driver(const Device& device) {
  const uint32_t first = first_toolkit(device.arch).value_or(0);
  if (device.ordinal >= 0 || device.driver_version == 0 || device.driver_version >= first) return std::nullopt;
  return cat(device.arch.sm_name(), " needs a driver for CUDA ", format_version(first), " or later");
}

bool has_route(const Module& module, const Device& device, const Rules& rules) {
  return choose_route(module, device, rules).route != Route::kNone;
}

std::string remedy_for(const Module& module, const Device& device, const Rules& rules, Maker maker) {
  if (has_route(module, device, rules.with(Policy::kAuto, rules.compiler))) {
    return cat("Unset KPACK_POLICY",
               maker == Maker::kUser ? ", or rebuild the package with the images that the policy needs." : ".");
  }
  if (has_route(module, device, rules.with(Policy::kAuto, {}))) return "Unset KPACK_COMPILER.";
  for (const Image& image : module.images) {
    const std::string cure = cure_for_new_ptx(image, device, rules);
    if (!cure.empty() && !why_not_ptx(image.arch, device.arch) && image.arch.number >= module.minimum_ptx)
      return "To compile its PTX: " + cure;
  }
  const bool blames_driver = has_route(module, {device.arch}, rules.with(Policy::kAuto, {}));
  if (maker == Maker::kAnybody) {
    return cat(
        blames_driver ? "Upgrade the driver, or use" : "It has no PTX that fits, so 'kpack retarget' cannot help. Use",
        " a release that supports ", device.arch.sm_name(), blames_driver ? " on this one." : ".");
  }
  if (blames_driver) {
    return cat("Upgrade the driver, or add ", device.arch.sm_name(),
               " from a toolkit that it supports to the package.");
  }
  if (module.minimum_ptx == Module::kNoPtx)
    return cat("Add ", device.arch.sm_name(), " to --arch and rebuild the package.");
  return cat("Add ", device.arch.sm_name(), ", or plain PTX such as ", device.arch.compute_name(),
             ", to --arch and rebuild the package.");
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
    case Route::kDriver:
      return "driver";
    case Route::kNone:
      break;
  }
  return "none";
}

bool may_have_sass(const Module& module, const Device& device) {
  return std::ranges::any_of(module.images, [&](const Image& image) {
    return image.kind == Image::Kind::kFatbin ? image.version == kConcatenatedCubins
                                              : !image.is_ptx() && !why_not_sass(image.arch, device.arch);
  });
}

std::optional<std::string> why_not_image(const Module& module, const Image& image, const Device& device,
                                         const Rules& rules) {
  if (const Image* const opaque = module.opaque_image()) {
    if (opaque != &image) return "the module is left to the driver";
    if (rules.policy != Policy::kNoCompile || may_have_sass(module, device)) return std::nullopt;
    return "the driver would compile it, and KPACK_POLICY=no-compile";
  }
  if (!image.is_known()) return "stored in a form that needs a newer kpack";
  if (auto reason = (image.is_ptx() ? why_not_ptx : why_not_sass)(image.arch, device.arch)) return reason;
  if (auto reason = why_not_assumed_driver(device)) return reason;
  if (!image.is_ptx()) {
    if (rules.policy == Policy::kPtx) return "KPACK_POLICY=ptx ignores SASS";
    if (driver_loads(image.version, device)) return std::nullopt;
    return cat("built with CUDA ", image.version / 100, ", and the driver supports only ",
               format_version(device.driver_version));
  }
  if (module.minimum_ptx == Module::kNoPtx) return "the package forbids PTX for this module";
  if (image.arch.number < module.minimum_ptx)
    return cat("the package asks for compute_", module.minimum_ptx, " or later");
  const auto for_nvptx = why_not_nvptx(image, device, rules);
  const auto for_driver = why_not_driver_compiler(image, device, rules);
  return for_nvptx && for_driver ? std::optional(cat(*for_nvptx, ", and ", *for_driver)) : std::nullopt;
}

std::vector<Choice> rank_routes(const Module& module, const Device& device, const Rules& rules) {
  std::vector<Choice> choices;
  if (const Image* const opaque = module.opaque_image()) {
    if (!why_not_image(module, *opaque, device, rules)) choices.push_back({Route::kDriver, opaque});
    return choices;
  }
  for (const Image& image : module.images) {
    if (why_not_image(module, image, device, rules)) continue;
    if (!image.is_ptx()) {
      choices.push_back({image.arch.number == device.arch.number ? Route::kExactSass : Route::kCompatibleSass, &image});
      continue;
    }
    if (!why_not_nvptx(image, device, rules)) choices.push_back({Route::kPtx, &image});
    if (!why_not_driver_compiler(image, device, rules)) choices.push_back({Route::kDriver, &image});
  }
  // The newest architecture has the features that host code expects, so it counts for more than the compiler.
  std::ranges::stable_sort(choices, std::greater(), [&](const Choice& choice) {
    const bool demoted = rules.policy == Policy::kExact && choice.route == Route::kCompatibleSass;
    return std::tuple(!demoted, !choice.compiles(), choice.image->arch, choice.route != Route::kDriver);
  });
  return choices;
}

std::vector<Choice> rank_routes(const Module& module, const std::vector<Device>& devices, const Rules& rules) {
  std::vector<Choice> most;
  for (const Device& device : devices) {
    if (std::vector<Choice> choices = rank_routes(module, device, rules); choices.size() > most.size())
      most = std::move(choices);
  }
  return most;
}

Choice choose_route(const Module& module, const Device& device, const Rules& rules) {
  const std::vector<Choice> choices = rank_routes(module, device, rules);
  return choices.empty() ? Choice() : choices[0];
}

Choice choose_upgrade(const Module& module, const Device& device, const Rules& rules) {
  if (rules.policy != Policy::kUpgrade) return {};
  const Choice now = choose_route(module, device, rules);
  const Choice later = choose_route(module, device, rules.with(Policy::kPtx, rules.compiler));
  const bool pays =
      now.route == Route::kCompatibleSass && later.compiles() && later.image->arch.number >= now.image->arch.number;
  return pays ? later : Choice();
}

std::string explain_choice(const Module& module, const Device& device, const Rules& rules) {
  const Choice choice = choose_route(module, device, rules);
  if (choice.route == Route::kNone) return "no image fits";
  if (module.opaque_image() != nullptr) return "it holds " + describe_unreadable(*choice.image);
  if (choice.route == Route::kExactSass) return "built for this GPU";
  if (choice.route == Route::kCompatibleSass) {
    const Image* const later = choose_upgrade(module, device, rules).image;
    return cat("built for an older GPU of the same generation",
               later != nullptr ? cat("; upgraded from ", later->name(), " in the background") : "");
  }
  const bool has_sass = !choose_route(module, device, rules.with(Policy::kAuto, rules.compiler)).compiles();
  const std::string ptxas = choice.route == Route::kPtx ? explain_ptxas(*choice.image, device, rules) : "";
  const bool is_left = choice.route == Route::kDriver && !rules.compiler;
  const std::string cure = is_left ? cure_for_new_ptx(*choice.image, device, rules) : "";
  return cat(has_sass ? "KPACK_POLICY puts PTX first" : "no SASS fits",
             choice.image->needs_link() ? ", so its pieces are compiled and linked" : "",
             ptxas.empty() ? "" : "; compiled by " + ptxas,
             choice.route == Route::kDriver ? ", and " + *why_not_nvptx(*choice.image, device, rules) : "",
             cure.empty() ? "" : cat(" (for a compiler of kpack's: ", cure, ')'));
}

std::optional<std::string> old_ptx_warning(const Module& module, const Device& device, const Choice& choice) {
  if (!choice.compiles()) return std::nullopt;
  Arch newest{choice.image->arch.number};
  for (const Image& image : module.images) {
    if (!image.is_ptx() && image.arch.number <= device.arch.number) newest = std::max(newest, Arch{image.arch.number});
  }
  if (newest.number == choice.image->arch.number) return std::nullopt;
  return cat("runs on ", device.arch.sm_name(), " from ", choice.image->name(), ", which is older than its ",
             newest.sm_name(),
             " SASS: host code that goes by the GPU's capability may expect features that this PTX lacks");
}

std::string explain_no_route(const Module& module, const Device& device, const Rules& rules, Maker maker) {
  size_t width = 0;
  for (const Image& image : module.images) width = std::max(width, image.name().size());
  std::string text = cat(printable(module.name), " cannot run on ", device.describe());
  for (const Image& image : module.images) {
    text += cat("\n  ", image.name(), std::string(width + 2 - image.name().size(), ' '),
                why_not_image(module, image, device, rules).value_or("fits"));
  }
  return cat(text, '\n', remedy_for(module, device, rules, maker));
}

}  // namespace kpk
