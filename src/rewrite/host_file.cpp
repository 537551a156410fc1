#include "rewrite/host_file.hpp"

#include <elf.h>

#include "binary/appended_data.hpp"
#include "binary/archive.hpp"
#include "binary/elf.hpp"
#include "binary/pe.hpp"
#include "package/import.hpp"

namespace kpk {
namespace {

class FatbinFile final : public HostFile {
 public:
  explicit FatbinFile(const SharedBytes& file) : HostFile(file) {
    add_sites(file.view, Site::Role::kModule, true);
    for (Site& site : sites_) {
      Module module{.images = images_of(read_fatbin(site.fatbin), nullptr)};
      std::erase_if(module.images, is_blanked);
      if (!module.images.empty() && is_relocatable(module)) site.role = Site::Role::kPiece;
    }
  }

 private:
  void move_fatbins(const Replacements& replacements, Splice& splice) const override {
    if (const auto layout = lay_out(file().view, replacements)) splice.replace(0, file().view.size(), layout->bytes);
  }
};

class UnknownFile final : public HostFile {
 public:
  explicit UnknownFile(const SharedBytes& file) : HostFile(file) { add_embedded(); }
};

}  // namespace

std::unique_ptr<HostFile> HostFile::open(const SharedBytes& file) {
  if (looks_like_fatbin(file.view)) return std::make_unique<FatbinFile>(file);
  if (looks_like_archive(file.view)) return open_static_library(file);
  if (looks_like_pe(file.view)) return open_pe_image(file);
  if (!looks_like_elf(file.view)) return std::make_unique<UnknownFile>(file);
  return ElfFile(file.view).type() == ET_REL ? open_elf_object(file) : open_linked_elf(file);
}

bool HostFile::has_appended_data() const { return !is_signed() && !appended_data(file_.view).empty(); }

void HostFile::add_sites(std::string_view section, Site::Role role, bool can_move) {
  for (const std::string_view fatbin : split_fatbins(section)) sites_.push_back({fatbin, role, can_move});
}

void HostFile::add_embedded() {
  for (const Embedded& code : find_embedded(file_)) {
    code.kind == Embedded::Kind::kFatbin ? sites_.push_back({code.bytes}) : other_code_.push_back(code);
  }
}

std::vector<const Site*> HostFile::sites_in(std::string_view section) const {
  std::vector<const Site*> inside;
  for (const Site& site : sites_) {
    if (offset_in(section, site.fatbin) < section.size()) inside.push_back(&site);
  }
  return inside;
}

std::optional<HostFile::Layout> HostFile::lay_out(std::string_view section, const Replacements& replacements) const {
  Layout layout;
  bool has_changed = false;
  for (const Site* const site : sites_in(section)) {
    layout.leaves_some = layout.leaves_some || !site->can_move;
    if (!site->can_move) continue;
    const auto replacement = replacements.find(site->fatbin.data());
    has_changed = has_changed || replacement != replacements.end();
    layout.offsets[offset_in(section, site->fatbin)] = layout.bytes.size();
    layout.bytes.append(replacement != replacements.end() ? replacement->second : Chunks({site->fatbin, file_.owner}));
    layout.bytes.pad_to(round_up(layout.bytes.size(), 8));
  }
  return has_changed ? std::optional(std::move(layout)) : std::nullopt;
}

void HostFile::blank_moved(std::string_view section, Splice& splice) const {
  for (const Site* const site : sites_in(section)) {
    if (!site->can_move) continue;
    Chunks zeros;
    zeros.pad_to(site->fatbin.size());
    splice.replace(offset_of(site->fatbin), zeros.size(), zeros);
  }
}

Chunks HostFile::rewrite(const Replacements& replacements) const {
  Splice splice(file_);
  bool has_changed = false;
  for (const Site& site : sites_) {
    const auto replacement = replacements.find(site.fatbin.data());
    if (replacement == replacements.end()) continue;
    has_changed = true;
    if (site.can_move) continue;
    if (replacement->second.size() != site.fatbin.size())
      fail(ErrorKind::kInternal, "a fatbin that cannot move was to change its size");
    splice.replace(offset_of(site.fatbin), site.fatbin.size(), replacement->second);
  }
  if (has_changed) {
    remove_signature(splice);
    move_fatbins(replacements, splice);
  }
  return splice.finish();
}

}  // namespace kpk
