// An ELF library or program. Its fatbins move to a new segment if they outgrow their section.
#include <algorithm>

#include "binary/fatbin.hpp"
#include "rewrite/elf_segments.hpp"
#include "rewrite/fatbin_edit.hpp"
#include "rewrite/references.hpp"

namespace kpk {
namespace {

bool is_loaded(const ElfFile::Section& section) { return (section.flags & SHF_ALLOC) != 0; }

class LinkedElf final : public HostFile {
 public:
  explicit LinkedElf(const SharedBytes& file) : HostFile(file), elf_(file.view), code_(elf_.find_section(kElfFatbins)) {
    if (code_ != nullptr && !code_->data.empty()) {
      add_sites(code_->data, Site::Role::kModule, false);
      const bool is_known = elf_.machine() == EM_X86_64 || elf_.machine() == EM_AARCH64;
      if (is_known && elf_.sections().size() + 1 < SHN_LORESERVE) find_references();
    }
    if (const ElfFile::Section* const pieces = elf_.find_section(kElfPieces))
      add_sites(pieces->data, Site::Role::kLinkedPiece, false);
    add_embedded();
  }

 private:
  size_t code_index() const { return static_cast<size_t>(code_ - elf_.sections().data()); }

  void find_references() {
    references_ = References(sites_, code_->data, code_->address);
    const ElfFile::Section* const wrappers = elf_.find_section(kElfWrappers);
    if (wrappers == nullptr) return;
    const std::map<uint64_t, uint64_t> addends = read_relocations(*wrappers);
    // A packed relocation has its addend in the wrapper, as a program that is not relocated has the address.
    for (const auto& [offset, is_link] : find_wrappers(wrappers->data)) {
      const uint64_t field = offset + offsetof(FatbinWrapper, fatbin);
      const uint64_t pointer = offset_of(wrappers->data) + field;
      const auto found = addends.find(wrappers->address + field);
      const std::optional<uint64_t> addend = found != addends.end() ? std::optional(found->second) : std::nullopt;
      references_.add_wrapper(read_at<uint64_t>(file().view, addend.value_or(pointer)), is_link, pointer, addend);
    }
    for (const ElfFile::Section& section : elf_.sections()) {
      if (is_loaded(section) && &section != code_ && &section != wrappers) search_section(section);
    }
    references_.judge(sites_);
    if (ElfSegments(file(), elf_).can_grow() && !has_appended_data()) return;
    for (Site& site : sites_) site.can_move = false;
  }

  /// Notes what leads to a fatbin from elsewhere. Returns, by the address of a wrapper's pointer, where its addend is.
  std::map<uint64_t, uint64_t> read_relocations(const ElfFile::Section& wrappers) {
    const uint32_t relative = elf_.machine() == EM_X86_64 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
    std::map<uint64_t, uint64_t> addends;
    for (const ElfFile::Section& table : elf_.sections()) {
      if (table.type != SHT_RELA || !is_loaded(table)) continue;
      for_each_record<Elf64_Rela>(file().view, table.data, [&](const Elf64_Rela& relocation, uint64_t at) {
        if (ELF64_R_TYPE(relocation.r_info) != relative) return;  // The others name a symbol, which is exported.
        if (relocation.r_offset - wrappers.address < wrappers.size) {
          addends[relocation.r_offset] = at + offsetof(Elf64_Rela, r_addend);
        } else {
          references_.add_other(static_cast<uint64_t>(relocation.r_addend));
        }
      });
    }
    return addends;
  }

  void search_section(const ElfFile::Section& section) {
    const SharedBytes bytes{section.data, file().owner};
    const bool is_fixed = elf_.type() == ET_EXEC;
    if (section.type == SHT_DYNSYM) {
      for_each_record<Elf64_Sym>(file().view, section.data, [&](const Elf64_Sym& symbol, uint64_t /*at*/) {
        if (symbol.st_shndx == code_index() && ELF64_ST_TYPE(symbol.st_info) != STT_SECTION)
          references_.add_other(symbol.st_value);
      });
    } else if ((section.flags & SHF_EXECINSTR) != 0) {
      elf_.machine() == EM_X86_64 ? references_.search_x86_code(bytes, section.address, is_fixed)
                                  : references_.search_arm_code(bytes, section.address);
    } else if (section.type == SHT_PROGBITS && (is_fixed || (section.flags & SHF_WRITE) != 0)) {
      references_.search_pointers(bytes, section.address);
    }
  }

  /// Where in the section the fatbins start that follow the last which cannot move.
  uint64_t start_of_tail() const {
    uint64_t start = 0;
    for (const Site* const site : sites_in(code_->data)) {
      if (!site->can_move) start = offset_in(code_->data, site->fatbin) + site->fatbin.size();
    }
    return std::min<uint64_t>(round_up(start, 8), code_->data.size());
  }

  /// Puts each new fatbin before `tail` into the place of the old one, and lays out the rest. Empty, with nothing
  /// changed, if any does not fit.
  std::optional<Layout> lay_out_in_section(uint64_t tail, const Replacements& replacements, Splice& splice) const {
    std::vector<std::pair<const Site*, const Chunks*>> changed;
    for (const Site* const site : sites_in(code_->data.substr(0, tail))) {
      const auto replacement = replacements.find(site->fatbin.data());
      if (!site->can_move || replacement == replacements.end()) continue;
      if (replacement->second.size() > site->fatbin.size()) return std::nullopt;
      changed.emplace_back(site, &replacement->second);
    }
    const std::string_view old = code_->data.substr(tail);
    const Layout rest = lay_out(old, replacements).value_or(Layout{Chunks({old, file().owner})});
    if (rest.bytes.size() > old.size()) return std::nullopt;
    for (const auto& [site, fatbin] : changed)
      splice.replace(offset_of(site->fatbin), site->fatbin.size(), pad_fatbin(*fatbin, site->fatbin.size()));
    Layout layout{rest.bytes};
    for (const auto& [from, to] : rest.offsets) layout.offsets[tail + from] = tail + to;
    return layout;
  }

  void move_fatbins(const Replacements& replacements, Splice& splice) const override {
    std::optional<Layout> layout = code_ != nullptr ? lay_out(code_->data, replacements) : std::nullopt;
    if (!layout) return;
    const std::vector<Elf64_Shdr> before = section_headers(file().view, elf_);
    std::vector<Elf64_Shdr> sections = before;
    size_t index = code_index();
    const uint64_t tail = start_of_tail();
    Elf64_Shdr tail_section = before[index];
    tail_section.sh_offset += tail;
    tail_section.sh_size -= tail;

    const std::optional<Layout> in_section = lay_out_in_section(tail, replacements, splice);
    if (in_section) layout = in_section;
    ElfSegments segments(file(), elf_);
    segments.overwrite(tail_section, in_section ? layout->bytes : Chunks(), splice);
    sections[index].sh_size = tail + (in_section ? layout->bytes.size() : 0);
    if (!in_section && tail > 0) {
      // Tools read one section of that name. The old one goes by the same name without its dot.
      blank_moved(code_->data.substr(0, tail), splice);
      sections.push_back(before[index]);
      ++sections[std::exchange(index, before.size())].sh_name;
    }
    segments.finish(in_section ? Chunks() : layout->bytes, index, sections, splice);

    for (const References::Wrapper& wrapper : references_.wrappers()) {
      const auto moved = layout->offsets.find(wrapper.fatbin);
      if (moved == layout->offsets.end()) continue;
      splice.put<uint64_t>(wrapper.pointer, sections[index].sh_addr + moved->second);
      if (wrapper.addend) splice.put<uint64_t>(*wrapper.addend, sections[index].sh_addr + moved->second);
    }
    move_symbols(*layout, before, sections, index, splice);
  }

  /// Only debuggers read these.
  void move_symbols(const Layout& layout, const std::vector<Elf64_Shdr>& before, const std::vector<Elf64_Shdr>& after,
                    size_t index, Splice& splice) const {
    const auto table = std::ranges::find(elf_.sections(), SHT_SYMTAB, &ElfFile::Section::type);
    if (table == elf_.sections().end()) return;
    for_each_record<Elf64_Sym>(file().view, table->data, [&](Elf64_Sym symbol, uint64_t at) {
      if (symbol.st_shndx >= before.size()) return;
      const auto moved = layout.offsets.find(symbol.st_value - code_->address);
      const uint64_t shift = after[symbol.st_shndx].sh_addr - before[symbol.st_shndx].sh_addr;
      if (symbol.st_shndx == code_index() && moved != layout.offsets.end() &&
          ELF64_ST_TYPE(symbol.st_info) != STT_SECTION) {
        symbol.st_shndx = static_cast<uint16_t>(index);
        symbol.st_value = after[index].sh_addr + moved->second;
        symbol.st_size = 0;
      } else if (shift != 0) {
        symbol.st_value += shift;
      } else {
        return;
      }
      splice.put<Elf64_Sym>(at, symbol);
    });
  }

  const ElfFile elf_;
  const ElfFile::Section* const code_;
  References references_;
};

}  // namespace

std::unique_ptr<HostFile> open_linked_elf(const SharedBytes& file) { return std::make_unique<LinkedElf>(file); }

}  // namespace kpk
