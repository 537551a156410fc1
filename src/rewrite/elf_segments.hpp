// Changes what a linked ELF file loads, while every address of its code and data stays as it is.
#pragma once

#include <optional>

#include "rewrite/elf_tables.hpp"

namespace kpk {

/// It can take a range of a segment out of the file, and add one segment above all others. Each needs another program
/// header. Tools such as `strip` expect that table at the start of the file, so it grows there, and the dynamic
/// linker's own tables that follow it give way into the new segment. Every function throws if the file is damaged.
class ElfSegments {
 public:
  ElfSegments(SharedBytes file, const ElfFile& elf);

  /// Whether there is a way to add program headers.
  bool can_grow() const { return displaced_.has_value() || is_library_; }

  /// Puts `bytes`, which must fit, at the start of `section`. The rest of it leaves the file where that saves space.
  void overwrite(const Elf64_Shdr& section, Chunks bytes, Splice& splice);

  /// Loads `bytes`, which may be empty, at a new address as the section `index`, and writes all headers. It is the last
  /// change to the file's size. `sections` are the file's, with one more at most, and get their new places.
  void finish(const Chunks& bytes, size_t index, std::vector<Elf64_Shdr>& sections, Splice& splice);

 private:
  struct Range {
    uint64_t begin = 0;
    uint64_t end = 0;

    bool holds(uint64_t offset) const { return offset >= begin && offset < end; }
    uint64_t size() const { return end - begin; }
  };

  uint64_t grown_table_size() const;
  std::optional<Range> find_displaced(uint64_t spare_headers) const;
  bool displaces_sections() const;
  bool displaces_dynamic_section() const;
  Chunks add_segment(const Chunks& bytes, Elf64_Shdr& section, Splice& splice);
  void move_segments(const Splice& splice, size_t more);
  void move_dynamic_entries(Splice& splice, Splice& displaced) const;

  SharedBytes file_;
  const ElfFile& elf_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> segments_;
  uint64_t alignment_ = 0;
  uint64_t end_of_file_ = 0;  ///< Of the loaded part.
  uint64_t end_of_memory_ = 0;
  bool is_library_ = false;
  /// What stands in the way of the grown table, in the file. Empty if that cannot be moved.
  std::optional<Range> displaced_;
  uint64_t displaced_address_ = 0;
  bool has_split_ = false;
  Elf64_Phdr added_{};  ///< It starts with what was displaced, or else with the table.
};

}  // namespace kpk
