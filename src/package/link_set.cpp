#include "package/link_set.hpp"

#include <algorithm>
#include <set>

#include "arch/compatibility.hpp"
#include "binary/elf.hpp"
#include "binary/fatbin.hpp"
#include "package/import.hpp"
#include "ptx/link_split.hpp"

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

std::string write_piece(const Image& image, const Blob& code) {
  return write_fatbin({{.kind = FatbinEntry::Kind::kPtx,
                        .arch = image.arch,
                        .isa = image.version,
                        .options = cat(' ', image.options, ' '),
                        .encoding = code.encoding,
                        .stored = code.verify().view,
                        .size = code.size}});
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
      bytes += write_piece(image, image.code);
    }
    set.code = Blob::raw(SharedBytes::own(std::move(bytes)));
    sets.push_back(std::move(set));
  }
  return sets;
}

std::vector<Module> pieces_of_link(const Module& link, const std::vector<Module>& pieces) {
  if (link.images.empty() || link.opaque_image() != nullptr) return {};
  const std::string cubin = link.images[0].code.read();
  std::set<std::string_view> linked;
  for (const ElfFile::Symbol& symbol : ElfFile(cubin).symbols()) linked.insert(symbol.name);
  std::vector<Module> own;
  for (const Module& piece : pieces) {
    const auto image = std::ranges::find_if(piece.images, &Image::is_ptx);
    if (image == piece.images.end()) return {};  // It may be one of them.
    const std::string text = image->read_ptx();
    // A link keeps all kernels, and of the functions and variables those that are used.
    bool has_some = false;
    bool lacks_kernel = false;
    for (const ptx::Item& item : ptx::read_outline(text).items) {
      const bool is_definition = item.visible && (item.kind == ptx::Item::Kind::kVariable || !item.body.empty());
      const bool is_kernel = item.kind == ptx::Item::Kind::kKernel && !item.body.empty();
      has_some = has_some || ((is_definition || is_kernel) && linked.contains(item.name));
      lacks_kernel = lacks_kernel || (is_kernel && item.visible && !linked.contains(item.name));
    }
    if (has_some && !lacks_kernel) own.push_back(piece);
  }
  return own;
}

std::vector<Image> pieces_of(const SharedBytes& link_set) {
  std::vector<Image> pieces;
  for (const Fatbin& piece : read_fatbins(link_set.view)) {
    if (piece.size() != 1 || piece[0].kind != FatbinEntry::Kind::kPtx)
      fail(ErrorKind::kFormat, "a piece of a device link is damaged");
    pieces.push_back(images_of(piece, link_set.owner)[0]);
  }
  return pieces;
}

std::string clean_link_set(std::string_view link_set) {
  std::string bytes;
  for (const Image& piece : pieces_of({link_set})) bytes += write_piece(piece, Blob::raw({piece.read_ptx()}));
  return bytes;
}

ptx::Plan plan_link_set(std::string_view clean_set) {
  const std::vector<Image> images = pieces_of({clean_set});
  std::vector<ptx::Piece> pieces;
  for (const Image& image : images) pieces.push_back({c_string_at(image.code.stored.view, 0), image.options});
  ptx::Plan plan = ptx::split_link(pieces);
  plan.link_hash = hash128(clean_set);
  const auto add_hash = [&](ptx::Unit& unit) {
    const auto text_of = [&](size_t piece) { return SharedBytes{pieces[piece].text}; };
    unit.hash = unit.slices.empty() ? plan.link_hash : hash128(cut_link_set(images, unit.slices, text_of));
    if (unit.slices.empty()) unit.bytes = clean_set.size();
  };
  std::ranges::for_each(plan.units, add_hash);
  for (ptx::Binding& binding : plan.bindings) {
    add_hash(binding.data);
    std::ranges::for_each(binding.units, add_hash);
  }
  return plan;
}

std::string cut_link_set(const std::vector<Image>& pieces, const std::vector<ptx::Slice>& slices,
                         const std::function<SharedBytes(size_t piece)>& text_of) {
  std::string bytes;
  for (const ptx::Slice& part : slices) {
    if (part.piece >= pieces.size()) fail(ErrorKind::kFormat, "a plan names a piece that its link does not have");
    bytes += write_piece(pieces[part.piece], Blob::raw({ptx::slice_text(text_of(part.piece).view, part)}));
  }
  return bytes;
}

}  // namespace kpk
