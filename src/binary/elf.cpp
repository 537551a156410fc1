#include "binary/elf.hpp"

#include <elf.h>

#include <algorithm>

#include "base/bytes.hpp"

namespace kpk {
namespace {

// A cubin's zero-filled variables and shared memory take no room in the file.
constexpr uint32_t kCudaGlobalSection = SHT_LOPROC + 7;
constexpr uint32_t kCudaLocalSection = SHT_LOPROC + 9;
constexpr uint32_t kCudaSharedSection = SHT_LOPROC + 10;

bool has_data(const Elf64_Ehdr& file, uint32_t type) {
  if (type == SHT_NULL || type == SHT_NOBITS) return false;
  return file.e_machine != EM_CUDA ||
         (type != kCudaGlobalSection && type != kCudaLocalSection && type != kCudaSharedSection);
}

}  // namespace

bool looks_like_elf(std::string_view bytes) { return bytes.starts_with(ELFMAG); }

ElfFile::ElfFile(std::string_view bytes) {
  if (!looks_like_elf(bytes)) fail(ErrorKind::kFormat, "this is not an ELF file");
  const auto file = read_at<Elf64_Ehdr>(bytes, 0);
  if (file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_ident[EI_DATA] != ELFDATA2LSB) {
    fail(ErrorKind::kFormat, "only 64-bit little-endian ELF files are supported");
  }
  type_ = file.e_type;
  machine_ = file.e_machine;
  version_ = file.e_version;
  flags_ = file.e_flags;
  abi_version_ = file.e_ident[EI_ABIVERSION];
  slice(bytes, file.e_phoff, uint64_t{file.e_phnum} * file.e_phentsize);  // They come last in a cubin.
  if (file.e_shoff == 0) return;

  const std::string_view table = slice(bytes, file.e_shoff, bytes.size() - file.e_shoff);
  const auto header = [&](uint64_t index) { return read_at<Elf64_Shdr>(table, index * sizeof(Elf64_Shdr)); };
  // Numbers too large for the file header are kept in section 0.
  const uint64_t count = file.e_shnum != 0 ? file.e_shnum : header(0).sh_size;
  limits::check(count, limits::kSymbols, "sections");
  const Elf64_Shdr names = header(file.e_shstrndx != SHN_XINDEX ? file.e_shstrndx : header(0).sh_link);
  const std::string_view name_table = slice(bytes, names.sh_offset, names.sh_size);
  sections_.reserve(std::min(count, table.size() / sizeof(Elf64_Shdr)));
  for (uint64_t i = 0; i < count; ++i) {
    const Elf64_Shdr section = header(i);
    sections_.push_back({
        .name = name_at(name_table, section.sh_name),
        .data = has_data(file, section.sh_type) ? slice(bytes, section.sh_offset, section.sh_size) : "",
        .size = section.sh_size,
        .type = section.sh_type,
        .link = section.sh_link,
        .address = section.sh_addr,
        .info = section.sh_info,
        .header_offset = file.e_shoff + i * sizeof(Elf64_Shdr),
        .flags = section.sh_flags,
    });
  }
}

const ElfFile::Section* ElfFile::find_section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

std::vector<ElfFile::Symbol> ElfFile::symbols() const {
  const auto table = std::ranges::find(sections_, SHT_SYMTAB, &Section::type);
  if (table == sections_.end()) return {};
  if (table->link >= sections_.size()) fail(ErrorKind::kFormat, "the ELF symbol table is damaged");
  const auto wide_indices = std::ranges::find(sections_, SHT_SYMTAB_SHNDX, &Section::type);

  limits::check(table->data.size() / sizeof(Elf64_Sym), limits::kSymbols, "symbols");
  std::vector<Symbol> symbols;
  symbols.reserve(table->data.size() / sizeof(Elf64_Sym));
  for (size_t i = 0; i < table->data.size() / sizeof(Elf64_Sym); ++i) {
    const auto symbol = read_at<Elf64_Sym>(table->data, i * sizeof(Elf64_Sym));
    const bool wide = symbol.st_shndx == SHN_XINDEX && wide_indices != sections_.end();
    symbols.push_back({
        .name = name_at(sections_[table->link].data, symbol.st_name),
        .value = symbol.st_value,
        .size = symbol.st_size,
        .section = wide ? read_at<uint32_t>(wide_indices->data, i * sizeof(uint32_t)) : symbol.st_shndx,
        .type = static_cast<uint8_t>(ELF64_ST_TYPE(symbol.st_info)),
        .other = symbol.st_other,
    });
  }
  return symbols;
}

}  // namespace kpk
