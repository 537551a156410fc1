#include "fake_driver/cubins.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "fake_driver/system.hpp"

namespace fake {
namespace {

struct Section {
  Elf64_Shdr header;
  std::string name;
};

std::vector<Section> sections_of(const char* file) {
  const auto elf = field<Elf64_Ehdr>(file, 0);
  const auto header = [&](size_t index) { return field<Elf64_Shdr>(file, elf.e_shoff + index * elf.e_shentsize); };
  const size_t count = elf.e_shnum != 0 ? elf.e_shnum : header(0).sh_size;
  const char* const names = file + header(elf.e_shstrndx != SHN_XINDEX ? elf.e_shstrndx : header(0).sh_link).sh_offset;
  std::vector<Section> sections;
  sections.reserve(count);
  for (size_t i = 0; i < count; ++i) sections.push_back({header(i), names + header(i).sh_name});
  return sections;
}

/// The values in one of NVIDIA's sections of attributes, by their IDs.
std::multimap<uint8_t, const char*> attributes_in(const char* file, const Elf64_Shdr& section) {
  constexpr uint8_t kHasLength = 4;
  std::multimap<uint8_t, const char*> attributes;
  const char* const end = file + section.sh_offset + section.sh_size;
  for (const char* record = file + section.sh_offset; record < end;) {
    const bool has_length = field<uint8_t>(record, 0) == kHasLength;
    attributes.emplace(field<uint8_t>(record, 1), record + (has_length ? 4 : 2));
    record += 4 + (has_length ? field<uint16_t>(record, 2) : 0);
  }
  return attributes;
}

std::vector<uint32_t> parameter_sizes_in(const char* file, const Elf64_Shdr& info) {
  constexpr uint8_t kParameter = 0x17;
  constexpr uint8_t kLargeParameter = 0x45;
  std::vector<uint32_t> sizes;
  for (const auto& [id, value] : attributes_in(file, info)) {
    if (id != kParameter && id != kLargeParameter) continue;
    const size_t position = field<uint16_t>(value, 4);
    sizes.resize(std::max(sizes.size(), position + 1));
    sizes[position] = id == kParameter ? field<uint32_t>(value, 8) >> 18 : field<uint16_t>(value, 8);
  }
  return sizes;
}

void add_symbols(const char* file, const std::vector<Section>& sections, const Elf64_Shdr& table, Cubin& cubin) {
  constexpr uint8_t kIsEntry = 0x10;
  const char* const names = file + sections[table.sh_link].header.sh_offset;
  for (size_t offset = 0; offset < table.sh_size; offset += sizeof(Elf64_Sym)) {
    const auto symbol = field<Elf64_Sym>(file, table.sh_offset + offset);
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (symbol.st_shndx == SHN_UNDEF || type == STT_SECTION) continue;
    if (type == STT_FUNC && (symbol.st_other & kIsEntry) != 0) cubin.kernels[names + symbol.st_name];
    if (symbol.st_shndx >= sections.size()) continue;
    const std::string& section = sections[symbol.st_shndx].name;
    if (section.starts_with(".nv.global") || section == ".nv.constant3")
      cubin.variable_sizes[names + symbol.st_name] = symbol.st_size;
    if (section == ".nv.global.init") cubin.initialised.insert(names + symbol.st_name);
  }
}

}  // namespace

bool is_cubin(const void* image) { return std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) == 0; }

std::string cubin_at(const void* image) {
  const auto* const file = static_cast<const char*>(image);
  const auto elf = field<Elf64_Ehdr>(file, 0);
  const size_t sections_end = elf.e_shoff + sections_of(file).size() * elf.e_shentsize;
  return {file, std::max<size_t>(sections_end, elf.e_phoff + size_t{elf.e_phnum} * elf.e_phentsize)};
}

Cubin parse_cubin(const std::string& bytes) {
  constexpr uint8_t kLastOldAbi = 7;
  constexpr uint8_t kSpecificAttribute = 9;
  constexpr uint64_t kSystemsShared = 1024;  // From sm_90 on.
  const char* const file = bytes.data();
  const auto elf = field<Elf64_Ehdr>(file, 0);
  const bool is_old = elf.e_ident[EI_ABIVERSION] <= kLastOldAbi;
  Cubin cubin{.arch = (is_old ? elf.e_flags : elf.e_flags >> 8) & 0xff,
              .is_arch_specific = (elf.e_flags & (is_old ? 0x800 : 0x8)) != 0,
              .is_relocatable = elf.e_type == ET_REL};

  const std::vector<Section> sections = sections_of(file);
  std::map<std::string, Elf64_Shdr> by_name;
  for (const Section& section : sections) {
    by_name[section.name] = section.header;
    if (section.header.sh_type == SHT_SYMTAB) add_symbols(file, sections, section.header, cubin);
  }
  if (by_name.contains(".nv.compat")) {
    const auto attributes = attributes_in(file, by_name[".nv.compat"]);
    if (const auto found = attributes.find(kSpecificAttribute); found != attributes.end())
      cubin.is_arch_specific = *found->second == 1;
  }
  for (auto& [name, kernel] : cubin.kernels) {
    kernel.parameter_sizes = parameter_sizes_in(file, by_name[".nv.info." + name]);
    kernel.shared_bytes = by_name[".nv.shared." + name].sh_size;
    if (cubin.arch >= 90) kernel.shared_bytes -= std::min(kernel.shared_bytes, kSystemsShared);
  }
  return cubin;
}

}  // namespace fake
