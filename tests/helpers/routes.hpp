#pragma once

// Modules that are only lists of images, such as "sm_80 compute_80", and what is chosen from them.

#include "select/route.hpp"

namespace kpk::test {

inline Module module_with(std::string_view images) {
  Module module{"attention.cu"};
  for (const std::string_view name : split(images, " ")) {
    module.images.push_back(
        {name.starts_with("sm") ? Image::Kind::kSass : Image::Kind::kPtx, parse_arch(name).value()});
  }
  return module;
}

/// With nvPTXCompiler 13.0, whichever this build has.
inline std::string chosen(const Module& module, const Device& device, Policy policy = Policy::kAuto) {
  const Choice choice = choose_route(module, device, {.policy = policy, .nvptx = 1300});
  return cat(route_name(choice.route), choice.image != nullptr ? " " + choice.image->name() : "");
}

}  // namespace kpk::test
