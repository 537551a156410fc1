#include "compiler/wheels.hpp"

#include <algorithm>

#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/install.hpp"
#include "os/process.hpp"

namespace kpk {

namespace {

std::vector<std::string> active_sites() {
  // In a wheel, the tool is SITE/kpack/bin/kpack.
  std::vector<std::string> sites{parent_path(install_root())};
  std::ranges::move(absolute_folders_in("PYTHONPATH"), std::back_inserter(sites));
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment_variable(variable))
      std::ranges::move(site_packages_in(*prefix), std::back_inserter(sites));
  }
  std::erase_if(sites, [](const std::string& site) { return !is_absolute(site); });
  return sites;
}

}  // namespace

std::vector<std::string> nvidia_wheel_folders() {
  std::vector<std::string> folders;
  for (const std::string& site : active_sites()) {
    if (file_status(site + "/nvidia")) folders.push_back(site + "/nvidia");
  }
  return folders;
}

std::set<std::string> compilers_in_wheels() {
  std::vector<std::string> sites = active_sites();
  for (const std::string& python : programs_on_path("python3"))
    std::ranges::move(site_packages_in(parent_path(parent_path(python))), std::back_inserter(sites));
  std::set<std::string> paths;
  for (const std::string& site : sites) {
    std::vector<std::string> folders{site + "/triton/backends/nvidia/bin", site + "/triton/third_party/cuda/bin",
                                     site + "/torch/bin", site + "/jaxlib/cuda/bin"};
    for (const std::string& name : list_directory(site + "/nvidia"))
      folders.push_back(cat(site, "/nvidia/", name, "/bin"));
    for (const std::string& folder : folders) {
      for (const std::string& name : list_directory(folder)) {
        if (name.starts_with("ptxas")) paths.insert(real_path(cat(folder, '/', name)));
      }
    }
  }
  return paths;
}

}  // namespace kpk
