#include "template_copies.hpp"

#include <map>
#include <set>

#include "package/spelling.hpp"
#include "ptx/outline.hpp"

namespace kpk::tool {
namespace {

/// By module: the instances that a recorded line names in another module.
std::map<size_t, std::set<std::string_view>> find_namesakes(const Profile& profile, const NameIndex& kernels) {
  std::map<size_t, std::set<std::string_view>> namesakes;
  for (const Selector& line : profile) {
    if (!contains(line.module, "#")) continue;
    for (const SymbolRef& named : kernels.match(line)) {
      if (!short_name(*named.name).ends_with('>')) continue;
      for (const SymbolRef& other : kernels.match({*named.name, ""})) {
        if (other.module != named.module) namesakes[other.module].insert(*other.name);
      }
    }
  }
  return namesakes;
}

}  // namespace

Profile with_template_copies(Profile profile, const Package& package, const Device& device) {
  for (const auto& [index, names] : find_namesakes(profile, package.kernels())) {
    const Module& module = package.contents().modules[index];
    const Choice choice = choose_route(module, device, package.engine().settings().rules);
    if (!choice.compiles() || choice.image->needs_link()) continue;
    const std::string text = choice.image->read_ptx();
    for (const ptx::Item& item : ptx::read_outline(text).items) {
      if (item.kind == ptx::Item::Kind::kKernel && item.visible && names.contains(item.name))
        profile.push_back({std::string(item.name), module.name});
    }
  }
  return profile;
}

}  // namespace kpk::tool
