#include "os/conventions.hpp"

#include "os/files.hpp"
#include "os/process.hpp"

namespace kpk {
namespace {

std::vector<std::string> starting_with(const std::string& folder, std::string_view prefix, std::string_view below) {
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(folder)) {
    if (name.starts_with(prefix)) paths.push_back(cat(folder, '/', name, below));
  }
  return paths;
}

}  // namespace

constexpr std::string_view kPathSeparators = "/";
constexpr std::string_view kListSeparator = ":";
constexpr std::string_view kProgramSuffix;
constexpr const char* kDriverLibrary = "libcuda.so.1";
constexpr const char* kRemotePlugin = "libkpack_remote.so";
constexpr const char* kHomeVariable = "HOME";
constexpr const char* kLibraryPathVariable = "LD_LIBRARY_PATH";
constexpr bool kCanLinkCompiler = true;
constexpr bool kHasPosixShell = true;
constexpr bool kHasUtf8Locale = true;

size_t root_size(std::string_view path) { return is_absolute(path) ? 1 : 0; }

bool is_absolute(std::string_view path) { return path.starts_with('/'); }

std::string default_cache_directory() {
  // The XDG specification has a relative path ignored.
  if (const auto xdg = environment_variable("XDG_CACHE_HOME"); xdg && is_absolute(*xdg)) return *xdg + "/kpack";
  const auto home = environment_variable(kHomeVariable);
  return home ? *home + "/.cache/kpack" : "";
}

std::vector<std::string> installed_toolkits() { return starting_with("/usr/local", "cuda", ""); }

std::string default_toolkit() { return environment_variable("CUDA_HOME").value_or("/usr/local/cuda"); }

std::vector<std::string> library_folders_in(const std::string& toolkit) {
  return {toolkit + "/lib64", toolkit + "/lib"};
}

std::vector<std::string> listed_library_folders() {
  const std::string list = environment_variable(kLibraryPathVariable).value_or("");
  const std::vector<std::string_view> folders = split(list, kListSeparator);
  return {folders.begin(), folders.end()};
}

std::vector<std::string> system_library_folders() {
  return {"/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu"};
}

std::string jit_linker_name(uint32_t major) { return cat("libnvJitLink.so.", major); }

std::vector<std::string> site_packages_in(const std::string& prefix) {
  return starting_with(prefix + "/lib", "python", "/site-packages");
}

}  // namespace kpk
