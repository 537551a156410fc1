// The places where a loaded object keeps the addresses of the functions that it imports. It needs nothing but the C
// library, so that the adapter's small library can use it too.
#pragma once

#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "os/linux/dynamic_section.hpp"

namespace kpk {

/// Null if `address` is in no segment of this type.
inline const Elf64_Phdr* segment_holding(const dl_phdr_info& object, uint32_t type, uintptr_t address) {
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type == type && address - object.dlpi_addr - segment.p_vaddr < segment.p_memsz) return &segment;
  }
  return nullptr;
}

struct ImportSlot {
  const dl_phdr_info& object;
  const char* symbol;
  uintptr_t address;
  bool is_weak;
  bool is_for_calls;  ///< Otherwise the program may read it, or compare it with null.

  void* function() const { return std::atomic_ref(*reinterpret_cast<void**>(address)); }
  /// Whether the dynamic linker has yet to look the symbol up.
  bool is_lazy() const { return segment_holding(object, PT_LOAD, reinterpret_cast<uintptr_t>(function())) != nullptr; }

  /// It does nothing if the slot cannot be written.
  void set(void* function) const {
    const Elf64_Phdr* const loaded = segment_holding(object, PT_LOAD, address);
    if (loaded == nullptr || (loaded->p_flags & PF_W) == 0) return;
    // After relocating, the linker makes the whole pages of this segment read-only.
    const Elf64_Phdr* const sealed = segment_holding(object, PT_GNU_RELRO, address);
    const uintptr_t page_bytes = getauxval(AT_PAGESZ);
    const uintptr_t page = address / page_bytes * page_bytes;
    const bool is_read_only =
        sealed != nullptr && page + page_bytes <= object.dlpi_addr + sealed->p_vaddr + sealed->p_memsz;
    if (is_read_only && mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) return;
    std::atomic_ref(*reinterpret_cast<void**>(address)) = function;
    if (is_read_only) mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ);
  }
};

/// The object must have been relocated.
template <class Visit>
void visit_import_slots(const dl_phdr_info& object, const Visit& visit) {
#if defined(__x86_64__)
  constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT;
  constexpr uint32_t kAddressSlot = R_X86_64_GLOB_DAT;
  constexpr uint32_t kPointerInData = R_X86_64_64;
#else
  constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT;
  constexpr uint32_t kAddressSlot = R_AARCH64_GLOB_DAT;
  constexpr uint32_t kPointerInData = R_AARCH64_ABS64;
#endif
  const std::span<const Elf64_Dyn> entries = dynamic_entries(object);
  const auto value = [&](Elf64_Sxword tag) -> uintptr_t {
    const auto found = std::ranges::find(entries, tag, &Elf64_Dyn::d_tag);
    return found != entries.end() ? found->d_un.d_val : 0;
  };
  const auto* const symbols = reinterpret_cast<const Elf64_Sym*>(dynamic_address(object, value(DT_SYMTAB)));
  const auto* const names = reinterpret_cast<const char*>(dynamic_address(object, value(DT_STRTAB)));
  const auto relocations = [&](Elf64_Sxword tag, Elf64_Sxword size_tag) {
    return std::span(reinterpret_cast<const Elf64_Rela*>(dynamic_address(object, value(tag))),
                     value(size_tag) / sizeof(Elf64_Rela));
  };
  // The relative ones come first, and a large library has millions.
  const auto of_data = relocations(DT_RELA, DT_RELASZ);
  for (const auto some :
       {of_data.subspan(std::min(value(DT_RELACOUNT), of_data.size())), relocations(DT_JMPREL, DT_PLTRELSZ)}) {
    for (const Elf64_Rela& relocation : some) {
      const auto type = static_cast<uint32_t>(ELF64_R_TYPE(relocation.r_info));
      if ((type != kCallSlot && type != kAddressSlot && type != kPointerInData) || relocation.r_addend != 0) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      const uintptr_t address = object.dlpi_addr + relocation.r_offset;
      if (symbol.st_shndx != SHN_UNDEF || address % sizeof(void*) != 0) continue;
      visit(ImportSlot{object, names + symbol.st_name, address, ELF64_ST_BIND(symbol.st_info) == STB_WEAK,
                       type == kCallSlot});
    }
  }
}

}  // namespace kpk
