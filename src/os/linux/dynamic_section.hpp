// It needs nothing but the C library, so that the adapter's small library can use it too.
#pragma once

#include <link.h>

#include <cstdint>
#include <cstring>
#include <span>

namespace kpk {

/// Of a loaded object, without the closing entry.
inline std::span<const Elf64_Dyn> dynamic_entries(const dl_phdr_info& object) {
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* const entries = reinterpret_cast<const Elf64_Dyn*>(object.dlpi_addr + segment.p_vaddr);
    size_t count = 0;
    while (entries[count].d_tag != DT_NULL) ++count;
    return {entries, count};
  }
  return {};
}

/// The address that an entry gives. The linker relocates the entries only if their table is writable.
inline uintptr_t dynamic_address(const dl_phdr_info& object, uintptr_t value) {
  return value < object.dlpi_addr ? value + object.dlpi_addr : value;
}

/// Whether a loaded object is linked with a library of this file name.
inline bool needs_library(const dl_phdr_info& object, const char* file_name) {
  uintptr_t names = 0;
  for (const Elf64_Dyn& entry : dynamic_entries(object)) {
    if (entry.d_tag == DT_STRTAB) names = dynamic_address(object, entry.d_un.d_ptr);
  }
  for (const Elf64_Dyn& entry : dynamic_entries(object)) {
    if (entry.d_tag != DT_NEEDED) continue;
    const auto* const path = reinterpret_cast<const char*>(names + entry.d_un.d_val);
    const char* const slash = std::strrchr(path, '/');
    if (std::strcmp(slash != nullptr ? slash + 1 : path, file_name) == 0) return true;
  }
  return false;
}

}  // namespace kpk
