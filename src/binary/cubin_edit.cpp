#include "binary/cubin_edit.hpp"

#include <elf.h>

#include <algorithm>
#include <optional>

#include "base/bytes.hpp"
#include "binary/elf.hpp"

namespace kpk {
namespace {

/// What the loader writes for a relocation.
enum Relocation : uint32_t {
  kAddress = 2,    ///< R_CUDA_64: a symbol's address, into a slot of the table of addresses.
  kLowHalf = 56,   ///< R_CUDA_ABS32_LO_32: half of it, into the second word of an instruction of linked code.
  kHighHalf = 57,  ///< R_CUDA_ABS32_HI_32.
};

template <class Number>
void write_number(std::string& file, uint64_t offset, Number number) {
  slice(file, offset, sizeof number);
  std::memcpy(file.data() + offset, &number, sizeof number);
}

/// Does the loader's work at `place` in the file. Without an `addend`, that is what the place holds.
void relocate(std::string& file, uint64_t place, uint32_t type, uint64_t address, std::optional<uint64_t> addend) {
  if (type == kAddress) {
    write_number(file, place, address + addend.value_or(read_at<uint64_t>(file, place)));
    return;
  }
  const uint64_t field = place + sizeof(uint32_t);
  if ((type != kLowHalf && type != kHighHalf) || (!addend && read_at<uint32_t>(file, field) != 0))
    fail(ErrorKind::kFormat, "the code reaches a variable in a way that kpack cannot bind");
  write_number(file, field, static_cast<uint32_t>((address + addend.value_or(0)) >> (type == kHighHalf ? 32 : 0)));
}

/// Calls `visit` with each symbol's name, the symbol, and its offset in the file.
template <class Visit>
void visit_symbols(std::string_view cubin, const ElfFile& elf, const Visit& visit) {
  for (const ElfFile::Section& table : elf.sections()) {
    if (!table.name.ends_with(".symtab")) continue;  // From sm_100 on there are two.
    for (size_t at = 0; at < table.data.size(); at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(table.data, at);
      visit(name_at(elf.sections().at(table.link).data, symbol.st_name), symbol, offset_in(cubin, table.data) + at);
    }
  }
}

/// Has the variables that have no initial value take no device memory, where no other lies behind them.
void drop_blank_copies(std::string_view cubin, const ElfFile& elf, const NumbersByName& names, std::string& changed) {
  const ElfFile::Section* const blank = elf.find_section(".nv.global");
  if (blank == nullptr) return;
  uint64_t size = 1;
  visit_symbols(cubin, elf, [&](std::string_view name, const Elf64_Sym& symbol, uint64_t offset) {
    if (symbol.st_shndx != blank - elf.sections().data()) return;
    if (!names.contains(name)) {
      size = std::max(size, symbol.st_value + symbol.st_size);
      return;
    }
    write_number(changed, offset + offsetof(Elf64_Sym, st_value), uint64_t{0});
    write_number(changed, offset + offsetof(Elf64_Sym, st_size), uint64_t{1});
  });
  write_number(changed, blank->header_offset + offsetof(Elf64_Shdr, sh_size), std::min(size, blank->size));
}

}  // namespace

std::string bind_variables(std::string_view cubin, const NumbersByName& addresses) {
  const ElfFile elf(cubin);
  const std::vector<ElfFile::Symbol> symbols = elf.symbols();
  const auto holds_bound = [&](uint32_t section) {
    return std::ranges::any_of(
        symbols, [&](const auto& each) { return each.section == section && addresses.contains(each.name); });
  };
  std::string bound(cubin);
  for (const ElfFile::Section& table : elf.sections()) {
    if (table.type != SHT_REL && table.type != SHT_RELA) continue;
    const size_t entry_size = table.type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    std::string kept;  // The relocations that are still the loader's to apply.
    for (size_t at = 0; at < table.data.size(); at += entry_size) {
      const auto entry = read_at<Elf64_Rel>(table.data, at);
      const ElfFile::Symbol& symbol = symbols.at(ELF64_R_SYM(entry.r_info));
      const auto address = addresses.find(symbol.name);
      const bool is_by_section = symbol.type == STT_SECTION && holds_bound(symbol.section);
      if (address == addresses.end() && !is_by_section) {
        kept += slice(table.data, at, entry_size);
        continue;
      }
      if (is_by_section) fail(ErrorKind::kFormat, "the code reaches a variable other than by its name");
      const std::string_view place = slice(elf.sections().at(table.info).data, entry.r_offset, sizeof(uint64_t));
      std::optional<uint64_t> addend;
      if (table.type == SHT_RELA) addend = read_at<Elf64_Rela>(table.data, at).r_addend;
      relocate(bound, offset_in(cubin, place), ELF64_R_TYPE(entry.r_info), address->second, addend);
    }
    if (kept.size() == table.data.size()) continue;
    bound.replace(table.data.data() - cubin.data(), kept.size(), kept);
    write_number(bound, table.header_offset + offsetof(Elf64_Shdr, sh_size), uint64_t{kept.size()});
  }
  drop_blank_copies(cubin, elf, addresses, bound);
  return bound;
}

std::string shrink_variables(std::string_view cubin, const NumbersByName& sizes) {
  const ElfFile elf(cubin);
  std::string changed(cubin);
  visit_symbols(cubin, elf, [&](std::string_view name, const Elf64_Sym& symbol, uint64_t offset) {
    if (const auto size = sizes.find(name); size != sizes.end())
      write_number(changed, offset + offsetof(Elf64_Sym, st_size), std::min(size->second, symbol.st_size));
  });
  return changed;
}

}  // namespace kpk
