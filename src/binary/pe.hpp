#pragma once

#include <string_view>
#include <vector>

namespace kpk {

/// Its views point into the file.
struct PeSection {
  std::string_view name;  ///< At most eight characters: a longer one is cut.
  std::string_view data;
};

bool looks_like_pe(std::string_view bytes);

/// The sections of a Windows program or DLL. Throws if the file is damaged.
std::vector<PeSection> read_pe(std::string_view bytes);

}  // namespace kpk
