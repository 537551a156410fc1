#include "os/paths.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "os/process.hpp"

namespace kpk {

bool has_folder(std::string_view path) { return path.find_first_of(kPathSeparators) != std::string_view::npos; }

std::string_view base_name(std::string_view path) { return path.substr(path.find_last_of(kPathSeparators) + 1); }

std::string parent_path(std::string_view path) {
  const size_t end = std::max(has_folder(path) ? path.find_last_of(kPathSeparators) : 0, root_size(path));
  return end > 0 ? std::string(path.substr(0, end)) : ".";
}

std::string join_path(std::string_view folder, std::string_view name) {
  return cat(folder, base_name(folder).empty() ? "" : "/", name);
}

std::vector<std::string> absolute_folders_in(const char* variable) {
  std::vector<std::string> folders;
  const std::string list = environment_variable(variable).value_or("");
  for (const std::string_view folder : split(list, kListSeparator)) {
    if (is_absolute(folder)) folders.emplace_back(folder);
  }
  return folders;
}

std::string_view last_part(std::string_view name) { return name.substr(name.find_last_of('/') + 1); }

std::string plain_name(std::string_view name) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : split(name, "/")) {
    if (part == ".." && !parts.empty() && parts.back() != "..") {
      parts.pop_back();
    } else if (part != ".") {
      parts.push_back(part);
    }
  }
  return cat(name.starts_with('/') ? "/" : "", join(parts, "/"));
}

}  // namespace kpk
