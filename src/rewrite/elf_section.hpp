#pragma once

#include "rewrite/splice.hpp"

namespace kpk {

/// The ELF file with a section of this name at its end, which is not loaded. It takes the place of any that has the
/// name. Throws if the file is damaged, or has data appended.
Chunks with_section(const SharedBytes& file, std::string_view name, SharedBytes contents);

}  // namespace kpk
