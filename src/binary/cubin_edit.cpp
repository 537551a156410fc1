#include "binary/cubin_edit.hpp"

#include <elf.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "binary/elf.hpp"

namespace kpk {
namespace {

/// R_CUDA_64: the loader writes a symbol's 64-bit address.
constexpr uint32_t kAddressRelocation = 2;

void write_number(std::string& file, uint64_t offset, uint64_t number) {
  slice(file, offset, sizeof number);
  std::memcpy(file.data() + offset, &number, sizeof number);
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
      const ElfFile::Section& slots = elf.sections().at(table.info);
      if (is_by_section || ELF64_R_TYPE(entry.r_info) != kAddressRelocation)
        fail(ErrorKind::kFormat, "the code reaches a variable other than through its table of addresses");
      const uint64_t addend = table.type == SHT_RELA ? read_at<Elf64_Rela>(table.data, at).r_addend
                                                     : read_at<uint64_t>(slots.data, entry.r_offset);
      write_number(bound, slice(slots.data, entry.r_offset, sizeof addend).data() - cubin.data(),
                   address->second + addend);
    }
    if (kept.size() == table.data.size()) continue;
    bound.replace(table.data.data() - cubin.data(), kept.size(), kept);
    write_number(bound, table.header_offset + offsetof(Elf64_Shdr, sh_size), kept.size());
  }
  return bound;
}

std::string shrink_variables(std::string_view cubin, const NumbersByName& sizes) {
  const ElfFile elf(cubin);
  std::string changed(cubin);
  for (const ElfFile::Section& table : elf.sections()) {
    if (!table.name.ends_with(".symtab")) continue;  // From sm_100 on there are two.
    for (size_t at = 0; at < table.data.size(); at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(table.data, at);
      const auto size = sizes.find(name_at(elf.sections().at(table.link).data, symbol.st_name));
      if (size == sizes.end()) continue;
      write_number(changed, table.data.data() - cubin.data() + at + offsetof(Elf64_Sym, st_size),
                   std::min(size->second, symbol.st_size));
    }
  }
  return changed;
}

}  // namespace kpk
