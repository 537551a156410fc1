#include "prefetch/template_copies.hpp"

#include <map>
#include <set>

#include "package/spelling.hpp"
#include "ptx/outline.hpp"

namespace kpk {
namespace {

/// By module: the instances that a recorded line names in another module.
std::map<size_t, std::set<std::string_view>> find_siblings(const Profile& profile, const NameIndex& kernels) {
  std::map<size_t, std::set<std::string_view>> siblings;
  for (const Selector& line : profile) {
    if (!contains(line.module, "#")) continue;
    for (const SymbolRef& named : kernels.match(line)) {
      if (!short_name(*named.name).ends_with('>')) continue;
      for (const SymbolRef& other : kernels.match({*named.name, ""})) {
        if (other.module != named.module) siblings[other.module].insert(*other.name);
      }
    }
  }
  return siblings;
}

}  // namespace

Profile with_template_copies(Profile profile, const std::vector<Module>& modules, const NameIndex& kernels,
                             const Device& device, const Rules& rules) {
  for (const auto& [index, names] : find_siblings(profile, kernels)) {
    const Module& module = modules[index];
    const Choice choice = choose_route(module, device, rules);
    if (!choice.compiles() || choice.image->needs_link()) continue;
    const std::string text = choice.image->read_ptx();
    for (const ptx::Item& item : ptx::read_outline(text).items) {
      if (item.kind == ptx::Item::Kind::kKernel && item.visible && names.contains(item.name))
        profile.push_back({std::string(item.name), module.name});
    }
  }
  return profile;
}

}  // namespace kpk
