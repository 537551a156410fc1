#include "rewrite/elf_section.hpp"

#include <algorithm>

#include "binary/appended_data.hpp"
#include "rewrite/elf_tables.hpp"

namespace kpk {

Chunks with_section(const SharedBytes& file, std::string_view name, SharedBytes contents) {
  const ElfFile elf(file.view);
  auto header = read_at<Elf64_Ehdr>(file.view, 0);
  std::vector<Elf64_Shdr> sections = section_headers(file.view, elf);
  if (header.e_shstrndx >= sections.size() || sections.size() + 1 >= SHN_LORESERVE)
    fail(ErrorKind::kFormat, "it has no table of sections to add to");
  if (!appended_data(file.view).empty())
    fail(ErrorKind::kFormat, "data is appended to it; do this step before that one");

  std::string names(elf.sections()[header.e_shstrndx].data);
  const auto old = std::ranges::find(elf.sections(), name, &ElfFile::Section::name);
  const auto index = static_cast<size_t>(old - elf.sections().begin());
  uint64_t kept = file.view.size();
  if (old == elf.sections().end()) {
    sections.push_back({.sh_name = static_cast<uint32_t>(names.size()), .sh_type = SHT_PROGBITS, .sh_addralign = 1});
    names += cat(name, '\0');
  } else if (std::ranges::none_of(elf.sections(), [&](const ElfFile::Section& other) {
               return !other.data.empty() && other.data.data() > old->data.data() &&
                      other.data.data() != elf.sections()[header.e_shstrndx].data.data();
             })) {
    kept = std::min(sections[index].sh_offset, kept);
  }

  Chunks rest({file.view.substr(sizeof header, kept - sizeof header), file.owner});
  const auto place = [&](Elf64_Shdr& section, SharedBytes bytes) {
    section.sh_offset = sizeof header + rest.size();
    section.sh_size = bytes.view.size();
    rest.append(std::move(bytes));
  };
  place(sections[index], std::move(contents));
  place(sections[header.e_shstrndx], SharedBytes::own(std::move(names)));
  rest.pad_to(round_up(rest.size(), alignof(Elf64_Shdr)));
  header.e_shoff = sizeof header + rest.size();
  header.e_shnum = static_cast<uint16_t>(sections.size());
  Chunks whole;
  whole.append_value(header);
  whole.append(rest);
  whole.append(table_of(sections));
  return whole;
}

}  // namespace kpk
