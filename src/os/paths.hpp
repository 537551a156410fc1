// Paths as text. They are UTF-8, and those that kpack makes have "/" between their parts, which Windows takes too.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kpk {

/// What may stand between the parts of a path.
extern const std::string_view kPathSeparators;
/// What stands between the paths in a variable such as PATH.
extern const std::string_view kListSeparator;

/// The length of what has no parent: "/", "C:/" or "//server/share". 0 if the path has none.
size_t root_size(std::string_view path);
/// Whether its meaning depends on no current folder or drive.
bool is_absolute(std::string_view path);
bool has_folder(std::string_view path);

std::string_view base_name(std::string_view path);
std::string parent_path(std::string_view path);
std::string join_path(std::string_view folder, std::string_view name);

/// The absolute ones among the folders that a variable lists. A relative one would have a library run whatever lies
/// where its host happens to work.
std::vector<std::string> absolute_folders_in(const char* variable);

// For names that a binary or an archive holds, which must mean the same on every system. Only "/" separates.

std::string_view last_part(std::string_view name);
/// Without ".", doubled slashes, and each ".." that follows a name.
std::string plain_name(std::string_view name);

}  // namespace kpk
