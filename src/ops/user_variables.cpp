#include "ops/user_variables.hpp"

#include <algorithm>
#include <map>

#include "binary/elf.hpp"
#include "package/spelling.hpp"
#include "ptx/outline.hpp"
#include "ptx/variables.hpp"

namespace kpk::ops {
namespace {

/// By mangled name. It may lack some.
std::map<std::string, uint64_t, std::less<>> sizes_in(const Module& module) {
  std::map<std::string, uint64_t, std::less<>> sizes;
  const auto image =
      std::ranges::find_if(module.images, [](const Image& each) { return each.is_known() && !each.needs_link(); });
  if (image == module.images.end()) return sizes;
  const std::string code = image->is_ptx() ? image->read_ptx() : image->code.read();
  if (image->is_ptx()) {
    for (const ptx::Item& item : ptx::read_outline(code).items) sizes.emplace(item.name, item.bytes);
  } else {
    for (const ElfFile::Symbol& symbol : ElfFile(code).symbols()) sizes.emplace(symbol.name, symbol.size);
  }
  return sizes;
}

/// cuRAND's header defines these constant tables in the global namespace.
bool is_curand_table(std::string_view name) {
  return name.starts_with("precalc_xorwow") || name.starts_with("mrg32k3a");
}

}  // namespace

std::set<std::string> user_variables(const Module& module) {
  std::set<std::string> names;
  if (module.variables.empty()) return names;
  const auto sizes = sizes_in(module);
  for (const std::string& mangled : module.variables) {
    if (ptx::is_compilers_own(mangled)) continue;
    const std::string full = replace_all(demangle(mangled), "(anonymous namespace)::", "");
    // nvcc puts what is private to a file into a namespace of that file's.
    const std::string name = full.starts_with("_INTERNAL_") ? full.substr(full.find("::") + 2) : full;
    // Libraries declare empty objects as tags, such as thrust::seq.
    const auto size = sizes.find(mangled);
    const bool is_tag = contains(name, "::") && (size == sizes.end() ? name != full : size->second == 1);
    if (!is_tag && !name.starts_with("__") && !is_curand_table(name)) names.insert(name);
  }
  return names;
}

}  // namespace kpk::ops
