#include "ops/shared_libraries.hpp"

#include "binary/cubin.hpp"
#include "binary/elf.hpp"
#include "os/child_process.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace kpk::ops {

SharedLibraries shared_libraries_of(const std::string& path, bool of_libraries, const Log& log) {
  const std::optional<FileStatus> status = file_status(path);
  const SharedBytes file = status && status->is_regular ? map_file(path) : SharedBytes();
  if (!looks_like_elf(file.view) || looks_like_cubin(file.view)) return {};
  const ElfFile elf(file.view);
  if (elf.find_section(".dynamic") == nullptr || (!of_libraries && elf.find_section(".interp") == nullptr)) return {};
  ProcessResult listing;
  try {
    listing = run_process({"ldd", real_path(path)});
  } catch (const Error& error) {
    listing = {1, error.what()};
  }
  if (listing.status != 0) {
    log.warn("not following the libraries of ", path, " (", printable(trim(listing.output), 200),
             "); name them or their folder too");
  }
  SharedLibraries libraries;
  for (const std::string_view line : split(listing.output, "\n")) {
    // "NAME => PATH (ADDRESS)", "PATH (ADDRESS)" or "NAME => not found".
    const size_t arrow = line.find(" => ");
    const std::string_view name = trim(line.substr(0, arrow));
    const std::string_view target = trim(line.substr(arrow == std::string_view::npos ? 0 : arrow + 4));
    if (contains(name, "libcuda.so") || contains(name, "libcudart") || contains(name, "libnvidia-")) continue;
    if (target == "not found") libraries.missing.emplace_back(name);
    if (target.starts_with('/') && contains(target, " (0x"))
      libraries.found.emplace_back(target.substr(0, target.rfind(" (0x")));
  }
  return libraries;
}

bool names_library(std::string_view file, std::string_view name) {
  if (!looks_like_elf(file)) return false;
  const ElfFile elf(file);
  const ElfFile::Section* const strings = elf.find_section(".dynstr");
  return strings != nullptr && contains(strings->data, cat(name, '\0'));
}

}  // namespace kpk::ops
