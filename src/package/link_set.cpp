#include "package/link_set.hpp"

#include <algorithm>
#include <set>

#include "arch/compatibility.hpp"
#include "binary/fatbin.hpp"
#include "ptx/split.hpp"

namespace kpk {
namespace {

const Image* newest_ptx(const Module& piece, Arch limit) {
  const Image* newest = nullptr;
  for (const Image& image : piece.images) {
    const bool fits = image.is_ptx() && image.arch <= limit && !why_not_ptx(image.arch, {limit.number});
    if (fits && (newest == nullptr || image.arch > newest->arch)) newest = &image;
  }
  return newest;
}

}  // namespace

std::vector<Image> make_link_sets(const std::vector<Module>& pieces) {
  std::set<Arch> archs;
  for (const Module& piece : pieces) {
    for (const Image& image : piece.images) {
      if (image.is_ptx()) archs.insert(image.arch);
    }
  }
  std::vector<Image> sets;
  for (const Arch arch : archs) {
    if (!std::ranges::all_of(pieces, [&](const Module& piece) { return newest_ptx(piece, arch) != nullptr; })) continue;
    Image set{.kind = Image::Kind::kLinkSet, .arch = arch};
    std::string bytes;
    for (const Module& piece : pieces) {
      const Image& image = *newest_ptx(piece, arch);
      set.version = std::max(set.version, image.version);
      bytes += write_fatbin({{.kind = FatbinEntry::Kind::kPtx,
                              .arch = image.arch,
                              .isa = image.version,
                              .options = cat(' ', image.options, ' '),
                              .stored = image.read_ptx()}});
    }
    set.code = Blob::raw(SharedBytes::own(std::move(bytes)));
    sets.push_back(std::move(set));
  }
  return sets;
}

ptx::Plan plan_link_set(std::string_view link_set) {
  ptx::Unit whole{.hash = hash128(link_set),
                  .bytes = link_set.size(),
                  .reason = "the module needs a device link",
                  .spans = {{0, link_set.size()}}};
  std::set<std::string> kernels;  // A template's instance can be in several pieces.
  std::set<std::string> variables;
  for (const Fatbin& piece : read_fatbins(link_set)) {
    if (piece.size() != 1) fail(ErrorKind::kFormat, "a piece of a device link is damaged");
    for (const ptx::Unit& unit : ptx::split_module(c_string_at(piece[0].stored, 0)).units) {
      whole.instructions += unit.instructions;
      kernels.insert(unit.kernels.begin(), unit.kernels.end());
      variables.insert(unit.variables.begin(), unit.variables.end());
    }
  }
  whole.kernels.assign(kernels.begin(), kernels.end());
  whole.variables.assign(variables.begin(), variables.end());
  return {.units = {std::move(whole)}};
}

}  // namespace kpk
