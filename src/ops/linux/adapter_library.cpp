#include "ops/adapter_library.hpp"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.hpp"
#include "os/files.hpp"
#include "os/install.hpp"
#include "os/process.hpp"

namespace kpk::ops {
namespace {

constexpr const char* kAdapterName = "libkpack_adapter.so";

void* require_loadable(const std::string& folder, const char* name, const char* symbol) {
  const std::string path = cat(folder, '/', name);
  if (!file_status(path))
    fail(ErrorKind::kIo, "there is no ", name, " in ", folder, ". Keep kpack's bin and lib folders side by side.");
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr || dlsym(library, symbol) == nullptr) {
    fail(ErrorKind::kIo, "the adapter cannot be loaded: ", dlerror(),
         ". Install kpack again, or build it on this system.");
  }
  return dlsym(library, symbol);
}

bool is_plain(const std::string& path) { return path.find_first_of(" :$") == std::string::npos; }

/// Whoever could replace the link could run code in the program, so only this user may write its folder.
std::string plain_name_of(const std::string& folder) {
  if (is_plain(folder)) return folder;
  const std::string links =
      cat(absolute_path(environment_variable("TMPDIR").value_or("/tmp")), "/kpack-links-", geteuid());
  const std::string link = cat(links, '/', hash128(folder).hex());
  if (is_plain(links) && mkdir(links.c_str(), 0755) == 0) chmod(links.c_str(), 0755);
  struct stat status{};
  const bool is_own = lstat(links.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
                      (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  if (is_plain(links) && is_own && (symlink(folder.c_str(), link.c_str()) == 0 || real_path(link) == folder))
    return link;
  fail(ErrorKind::kIo, "the adapter cannot be preloaded from ", folder,
       ", whose path has a space, a colon or a $, and no link to it can be made in ", links,
       ". Move kpack, or set TMPDIR to a folder that you can write.");
}

}  // namespace

constexpr bool kHasAdapter = true;

std::string require_adapter() {
  const std::string folder = plain_name_of(real_path(parent_path(installed_file("lib", kAdapterName))));
  reinterpret_cast<void (*)()>(require_loadable(folder, kAdapterName, "kpk_note_only_tried"))();
  require_loadable(folder, "libkpack.so.1", "kpk_adapter_hook_for");
  return cat(folder, '/', kAdapterName);
}

}  // namespace kpk::ops
