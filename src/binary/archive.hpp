#pragma once

#include <string_view>
#include <vector>

namespace kpk {

/// Its views point into the archive.
struct ArchiveMember {
  std::string_view name;
  std::string_view data;
};

bool looks_like_archive(std::string_view bytes);

/// The files in a static library, without its own tables. Throws if it is damaged or thin.
std::vector<ArchiveMember> read_archive(std::string_view bytes);

}  // namespace kpk
