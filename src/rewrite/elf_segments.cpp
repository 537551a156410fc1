#include "rewrite/elf_segments.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace kpk {
namespace {

bool is_load(const Elf64_Phdr& segment) { return segment.p_type == PT_LOAD; }

/// Only program headers and the dynamic section lead to these, and no code does. That section itself is in the way only
/// where patchelf has moved it, which no code follows either.
bool can_give_way(const ElfFile::Section& section) {
  constexpr auto kTypes = std::to_array<uint32_t>({SHT_NOTE, SHT_HASH, SHT_GNU_HASH, SHT_DYNSYM, SHT_STRTAB,
                                                   SHT_GNU_versym, SHT_GNU_verdef, SHT_GNU_verneed, SHT_DYNAMIC});
  return (section.flags & SHF_ALLOC) != 0 &&
         (section.name == ".interp" || std::ranges::count(kTypes, section.type) > 0);
}

}  // namespace

ElfSegments::ElfSegments(SharedBytes file, const ElfFile& elf)
    : file_(std::move(file)), elf_(elf), header_(read_at<Elf64_Ehdr>(file_.view, 0)) {
  constexpr uint64_t kSmallestPage = 4096;
  constexpr uint64_t kLargestPage = uint64_t{1} << 30;
  constexpr uint64_t kAddressSpace = uint64_t{1} << 47;
  alignment_ = kSmallestPage;
  for (uint64_t i = 0; i < header_.e_phnum; ++i) {
    const Elf64_Phdr& segment =
        segments_.emplace_back(read_at<Elf64_Phdr>(file_.view, header_.e_phoff + i * sizeof(Elf64_Phdr)));
    if (!is_load(segment)) continue;
    slice(file_.view, segment.p_offset, segment.p_filesz);
    if (segment.p_align > kLargestPage || segment.p_vaddr > kAddressSpace || segment.p_memsz > kAddressSpace)
      fail(ErrorKind::kFormat, "its program headers are damaged");
    alignment_ = std::max(alignment_, std::bit_ceil(segment.p_align));
    end_of_file_ = std::max(end_of_file_, segment.p_offset + segment.p_filesz);
    end_of_memory_ = std::max(end_of_memory_, segment.p_vaddr + segment.p_memsz);
  }
  if (end_of_file_ == 0 || segments_.size() + 2 >= PN_XNUM) return;
  is_library_ = header_.e_type == ET_DYN && elf_.find_section(".dynsym") != nullptr &&
                std::ranges::count(segments_, PT_INTERP, &Elf64_Phdr::p_type) == 0;
  // patchelf adds headers of its own, and before 0.18 writes them over whatever follows. In a program with fixed
  // addresses it makes room for them itself, and would put the dynamic section into free space that is read-only.
  for (const uint64_t spare : {6, 3, 1, 0}) {
    if (!displaced_ && (spare == 0 || header_.e_type == ET_DYN)) displaced_ = find_displaced(spare);
  }
  if (!displaced_) return;
  const auto home = std::ranges::find_if(segments_, [&](const Elf64_Phdr& segment) {
    return is_load(segment) && segment.p_offset <= header_.e_phoff &&
           displaced_->end <= segment.p_offset + segment.p_filesz;
  });
  home == segments_.end() ? displaced_.reset()
                          : void(displaced_address_ = displaced_->begin - home->p_offset + home->p_vaddr);
}

uint64_t ElfSegments::grown_table_size() const { return (uint64_t{header_.e_phnum} + 2) * sizeof(Elf64_Phdr); }

std::optional<ElfSegments::Range> ElfSegments::find_displaced(uint64_t spare_headers) const {
  Range range{header_.e_phoff + header_.e_phnum * sizeof(Elf64_Phdr),
              header_.e_phoff + grown_table_size() + spare_headers * sizeof(Elf64_Phdr)};
  // Sections and the segments that describe them move whole, and a segment of notes may hold several sections.
  for (uint64_t before = 0; std::exchange(before, range.end) != range.end;) {
    for (const ElfFile::Section& section : elf_.sections()) {
      if (section.data.empty() || !range.holds(offset_in(file_.view, section.data))) continue;
      if (!can_give_way(section)) return std::nullopt;
      range.end = std::max(range.end, offset_in(file_.view, section.data) + section.data.size());
    }
    for (const Elf64_Phdr& segment : segments_) {
      if (!range.holds(segment.p_offset)) continue;
      if (is_load(segment) || segment.p_filesz > file_.view.size()) return std::nullopt;
      range.end = std::max(range.end, segment.p_offset + segment.p_filesz);
    }
  }
  return range.holds(header_.e_shoff) ? std::nullopt : std::optional(range);
}

bool ElfSegments::displaces_sections() const {
  return displaced_ && std::ranges::any_of(elf_.sections(), [&](const ElfFile::Section& section) {
           return !section.data.empty() && displaced_->holds(offset_in(file_.view, section.data));
         });
}

bool ElfSegments::displaces_dynamic_section() const {
  const auto segment = std::ranges::find(segments_, PT_DYNAMIC, &Elf64_Phdr::p_type);
  return displaced_ && segment != segments_.end() && displaced_->holds(segment->p_offset);
}

void ElfSegments::overwrite(const Elf64_Shdr& section, Chunks bytes, Splice& splice) {
  const Range unused{section.sh_offset + bytes.size(), section.sh_offset + section.sh_size};
  const auto home = std::ranges::find_if(segments_, [&](const Elf64_Phdr& segment) {
    return is_load(segment) && segment.p_offset <= section.sh_offset &&
           unused.end <= segment.p_offset + segment.p_filesz;
  });
  if (home == segments_.end()) fail(ErrorKind::kFormat, "no segment loads its fatbins: it is damaged");
  // What follows keeps its place within a page.
  const uint64_t saved = unused.size() / alignment_ * alignment_;
  const uint64_t cost = (displaced_ ? displaced_->size() : grown_table_size()) + 3 * kElfFileAlignment;
  has_split_ = displaced_ && saved > cost;  // `strip` breaks a segment that would hold only the table.
  bytes.pad_to(section.sh_size - (has_split_ ? saved : 0));
  splice.replace(section.sh_offset, section.sh_size, std::move(bytes));
  if (!has_split_) return;

  Elf64_Phdr tail = *home;
  const uint64_t skipped = unused.end - home->p_offset;
  tail.p_offset += skipped;
  tail.p_vaddr += skipped;
  tail.p_paddr += skipped;
  tail.p_filesz -= skipped;
  tail.p_memsz -= skipped;
  home->p_filesz = home->p_memsz = unused.begin - home->p_offset;
  if (tail.p_memsz > 0) segments_.insert(home + 1, tail);
  std::erase_if(segments_, [](const Elf64_Phdr& segment) { return is_load(segment) && segment.p_memsz == 0; });
}

/// Returns what is to be inserted after the loaded part of the file.
Chunks ElfSegments::add_segment(const Chunks& bytes, Elf64_Shdr& section, Splice& splice) {
  const uint64_t start = splice.moved(end_of_file_);
  // The segment starts before any that it holds, or llvm-strip would align it as one of those.
  const uint64_t lead = displaced_ ? kElfFileAlignment : 0;
  // What is displaced keeps its alignment.
  const uint64_t offset = start + lead + ((displaced_ ? displaced_->begin : 0) - start) % kElfFileAlignment;
  const uint64_t address = round_up(end_of_memory_, alignment_) + (offset - lead) % alignment_ + lead;
  const uint64_t head =
      round_up(offset + (displaced_ ? displaced_->size() : grown_table_size()), kElfFileAlignment) - offset;
  const bool is_written = (section.sh_flags & SHF_WRITE) != 0 || displaces_dynamic_section();
  const uint32_t flags = PF_R | (is_written ? PF_W : 0);
  added_ = {PT_LOAD, flags, offset, address, address, head + bytes.size(), head + bytes.size(), alignment_};
  // `strip` breaks a segment with no section too.
  const bool is_needed = bytes.size() > 0 || displaces_sections();
  move_segments(splice, is_needed ? 1 : 0);
  if (is_needed) {
    const uint64_t size = added_.p_filesz + lead;
    // Loaded segments stand in the order of their addresses.
    segments_.insert(std::find_if(segments_.rbegin(), segments_.rend(), is_load).base(),
                     {PT_LOAD, flags, offset - lead, address - lead, address - lead, size, size, alignment_});
  }
  if (bytes.size() > 0) {
    section.sh_offset = offset + head;
    section.sh_addr = address + head;
    section.sh_size = bytes.size();
  }

  Chunks inserted;
  inserted.pad_to(offset - start);
  Chunks table = table_of(segments_);
  header_.e_phnum = static_cast<uint16_t>(segments_.size());
  if (displaced_) {
    Splice displaced({file_.view.substr(displaced_->begin, displaced_->size()), file_.owner});
    move_dynamic_entries(splice, displaced);
    inserted.append(displaced.finish());
    table.pad_to(displaced_->end - header_.e_phoff);
    splice.replace(header_.e_phoff, displaced_->end - header_.e_phoff, std::move(table));
    header_.e_phoff = splice.moved(header_.e_phoff);
  } else {
    inserted.append(table);
    header_.e_phoff = offset;
  }
  inserted.pad_to(offset + head - start);
  inserted.append(bytes);
  inserted.pad_to(round_up(inserted.size(), kElfFileAlignment));
  return is_needed ? inserted : Chunks();
}

/// The table is about to get `more` headers.
void ElfSegments::move_segments(const Splice& splice, size_t more) {
  for (Elf64_Phdr& segment : segments_) {
    const bool is_table = segment.p_type == PT_PHDR;
    if (is_table) segment.p_filesz = segment.p_memsz = (segments_.size() + more) * sizeof(Elf64_Phdr);
    if (displaced_ ? displaced_->holds(segment.p_offset) : is_table) {
      const uint64_t into = displaced_ ? segment.p_offset - displaced_->begin : 0;
      segment.p_offset = added_.p_offset + into;
      segment.p_vaddr = segment.p_paddr = added_.p_vaddr + into;
    } else {
      segment.p_offset = splice.moved(segment.p_offset);
    }
  }
}

/// `displaced` is the part of the file that gives way, which the dynamic section may be in.
void ElfSegments::move_dynamic_entries(Splice& splice, Splice& displaced) const {
  constexpr auto kTags =
      std::to_array<int64_t>({DT_HASH, DT_GNU_HASH, DT_SYMTAB, DT_STRTAB, DT_VERSYM, DT_VERDEF, DT_VERNEED});
  const auto table = std::ranges::find(elf_.sections(), SHT_DYNAMIC, &ElfFile::Section::type);
  if (table == elf_.sections().end()) return;
  for_each_record<Elf64_Dyn>(file_.view, table->data, [&](const Elf64_Dyn& entry, uint64_t at) {
    const uint64_t into = entry.d_un.d_ptr - displaced_address_;
    if (std::ranges::count(kTags, entry.d_tag) == 0 || into >= displaced_->size()) return;
    const uint64_t field = at + offsetof(Elf64_Dyn, d_un);
    if (displaced_->holds(field)) {
      displaced.put<uint64_t>(field - displaced_->begin, added_.p_vaddr + into);
    } else {
      splice.put<uint64_t>(field, added_.p_vaddr + into);
    }
  });
}

void ElfSegments::finish(const Chunks& bytes, size_t index, std::vector<Elf64_Shdr>& sections, Splice& splice) {
  const bool adds_segment = has_split_ || bytes.size() > 0;
  Elf64_Shdr appended = sections[index];
  const Chunks inserted = adds_segment ? add_segment(bytes, appended, splice) : Chunks();
  for (Elf64_Shdr& section : sections) {
    if (adds_segment && displaced_ && displaced_->holds(section.sh_offset)) {
      section.sh_addr = added_.p_vaddr + (section.sh_offset - displaced_->begin);
      section.sh_offset = added_.p_offset + (section.sh_offset - displaced_->begin);
    } else {
      const bool follows = (section.sh_flags & SHF_ALLOC) == 0 && section.sh_offset >= end_of_file_;
      section.sh_offset = splice.moved(section.sh_offset) + (follows ? inserted.size() : 0);
    }
  }
  if (bytes.size() > 0) sections[index] = appended;
  splice.replace(end_of_file_, 0, inserted);

  const uint64_t old_size = elf_.sections().size() * sizeof(Elf64_Shdr);
  const uint64_t old_offset = header_.e_shoff;
  if (sections.size() == elf_.sections().size() || old_offset + old_size == file_.view.size()) {
    header_.e_shoff = splice.moved(old_offset);
    splice.replace(old_offset, old_size, table_of(sections));
  } else {
    const uint64_t end = splice.moved(file_.view.size());
    header_.e_shoff = round_up(end, kElfFileAlignment);
    Chunks table;
    table.pad_to(header_.e_shoff - end);
    table.append(table_of(sections));
    splice.replace(file_.view.size(), 0, table);
  }
  header_.e_shnum = static_cast<uint16_t>(sections.size());
  splice.put<Elf64_Ehdr>(0, header_);
}

}  // namespace kpk
