#include "binary/appended_data.hpp"

#include <elf.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "binary/elf.hpp"
#include "binary/pe.hpp"

namespace kpk {
namespace {

uint64_t end_in(std::string_view file, std::string_view part) {
  return part.empty() ? 0 : offset_in(file, part) + part.size();
}

uint64_t end_of_elf(std::string_view file) {
  const ElfFile elf(file);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  uint64_t end = std::max(header.e_shoff + elf.sections().size() * sizeof(Elf64_Shdr),
                          header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
  for (const ElfFile::Section& section : elf.sections()) end = std::max(end, end_in(file, section.data));
  for (uint64_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_at<Elf64_Phdr>(file, header.e_phoff + i * sizeof(Elf64_Phdr));
    end = std::max(end, segment.p_offset + segment.p_filesz);
  }
  return end;
}

uint64_t end_of_pe(std::string_view file) {
  uint64_t end = 0;
  for (const PeSection& section : read_pe(file)) {
    const auto header = read_at<PeSectionHeader>(file, section.header_offset);
    end = std::max(end, uint64_t{header.offset} + header.stored_size);
  }
  return end;
}

}  // namespace

std::string_view appended_data(std::string_view file) {
  if (!looks_like_elf(file) && !looks_like_pe(file)) return {};
  const std::string_view rest =
      file.substr(std::min(looks_like_elf(file) ? end_of_elf(file) : end_of_pe(file), file.size()));
  return rest.find_first_not_of('\0') == std::string_view::npos ? std::string_view() : rest;
}

}  // namespace kpk
