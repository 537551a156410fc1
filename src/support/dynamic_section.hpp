// It needs nothing but the C library, so that the adapter's small library can use it too.
#pragma once

#include <link.h>

#include <cstdint>
#include <cstring>
#include <span>

namespace kpk {

/// Whether a loaded object is linked with a library of this file name.
inline bool needs_library(const dl_phdr_info& object, const char* file_name) {
  for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* const entries = reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + segment.p_vaddr);
    uintptr_t names = 0;
    for (const ElfW(Dyn)* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
    }
    if (names < object.dlpi_addr) names += object.dlpi_addr;  // The linker relocates only a writable table.
    for (const ElfW(Dyn)* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag != DT_NEEDED) continue;
      const auto* const path = reinterpret_cast<const char*>(names + entry->d_un.d_val);
      const char* const slash = std::strrchr(path, '/');
      if (std::strcmp(slash != nullptr ? slash + 1 : path, file_name) == 0) return true;
    }
  }
  return false;
}

}  // namespace kpk
