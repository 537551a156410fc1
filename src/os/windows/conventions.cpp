#include "os/conventions.hpp"

#include <algorithm>

#include "os/files.hpp"
#include "os/process.hpp"

namespace kpk {
namespace {

bool is_separator_at(std::string_view path, size_t at) { return at < path.size() && has_folder(path.substr(at, 1)); }

bool has_drive(std::string_view path) { return path.size() >= 2 && is_letter(path[0]) && path[1] == ':'; }

bool is_on_share(std::string_view path) { return is_separator_at(path, 0) && is_separator_at(path, 1); }

}  // namespace

constexpr std::string_view kPathSeparators = "/\\";
constexpr std::string_view kListSeparator = ";";
constexpr std::string_view kProgramSuffix = ".exe";
constexpr const char* kDriverLibrary = "nvcuda.dll";
constexpr const char* kRemotePlugin = "kpack_remote.dll";
constexpr const char* kHomeVariable = "LOCALAPPDATA";
constexpr const char* kLibraryPathVariable = "PATH";
constexpr bool kCanLinkCompiler = false;  // NVIDIA's library is for MSVC alone.
constexpr bool kHasPosixShell = false;
constexpr bool kHasUtf8Locale = false;

size_t root_size(std::string_view path) {
  if (has_drive(path)) return is_separator_at(path, 2) ? 3 : 2;
  if (!is_on_share(path)) return is_separator_at(path, 0) ? 1 : 0;
  const size_t server_end = std::min(path.find_first_of(kPathSeparators, 2), path.size());
  return std::min(path.find_first_of(kPathSeparators, server_end + 1), path.size());
}

bool is_absolute(std::string_view path) { return is_on_share(path) || (has_drive(path) && is_separator_at(path, 2)); }

std::string default_cache_directory() {
  const auto local = environment_variable(kHomeVariable);
  return local ? absolute_path(*local + "/kpack") : "";
}

std::vector<std::string> installed_toolkits() {
  const auto programs = environment_variable("ProgramFiles");
  if (!programs) return {};
  const std::string folder = *programs + "/NVIDIA GPU Computing Toolkit/CUDA";
  std::vector<std::string> toolkits = list_directory(folder);
  for (std::string& name : toolkits) name = join_path(folder, name);
  return toolkits;
}

std::string default_toolkit() {
  return environment_variable("CUDA_PATH").value_or("C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v13.0");
}

// CUDA 13's installer, its wheels, and CUDA 12.
std::vector<std::string> library_folders_in(const std::string& toolkit) {
  return {toolkit + "/bin/x64", toolkit + "/bin/x86_64", toolkit + "/bin"};
}

std::vector<std::string> listed_library_folders() { return absolute_folders_in(kLibraryPathVariable); }

std::vector<std::string> system_library_folders() { return {}; }

std::string jit_linker_name(uint32_t major) { return cat("nvJitLink_", major, "0_0.dll"); }

std::vector<std::string> site_packages_in(const std::string& prefix) { return {prefix + "/Lib/site-packages"}; }

}  // namespace kpk
