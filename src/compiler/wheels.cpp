#include "compiler/wheels.hpp"

#include <algorithm>

#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/install.hpp"
#include "os/process.hpp"

namespace kpk {

std::vector<std::string> nvidia_wheel_folders() {
  // In a wheel, the tool is SITE/kpack/bin/kpack.
  std::vector<std::string> sites{parent_path(install_root())};
  std::ranges::move(absolute_folders_in("PYTHONPATH"), std::back_inserter(sites));
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment_variable(variable))
      std::ranges::move(site_packages_in(*prefix), std::back_inserter(sites));
  }
  std::vector<std::string> folders;
  for (const std::string& site : sites) {
    if (is_absolute(site) && file_status(site + "/nvidia")) folders.push_back(site + "/nvidia");
  }
  return folders;
}

}  // namespace kpk
