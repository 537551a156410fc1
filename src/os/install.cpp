#include "os/install.hpp"

#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/shared_library.hpp"

namespace kpk {

std::string own_file() {
  static constexpr char kInThisFile = 0;
  return real_path(object_containing(&kInThisFile).value_or(LoadedObject{}).path);
}

std::string install_root() { return parent_path(parent_path(own_file())); }

std::string installed_file(std::string_view folder, std::string_view name) {
  const std::string usual = join_path(join_path(install_root(), folder), name);
  const std::string beside = join_path(parent_path(own_file()), name);
  return !file_status(usual) && file_status(beside).value_or(FileStatus{}).is_regular ? beside : usual;
}

std::vector<std::string> programs_on_path(const std::string& name) {
  std::vector<std::string> paths;
  for (const std::string& folder : absolute_folders_in("PATH")) {
    std::string path = cat(folder, '/', name, lower(name).ends_with(kProgramSuffix) ? "" : kProgramSuffix);
    if (file_status(path)) paths.push_back(std::move(path));
  }
  return paths;
}

}  // namespace kpk
