#pragma once

#include <string>
#include <vector>

#include "base/log.hpp"

namespace kpk::ops {

struct SharedLibraries {
  std::vector<std::string> found;    ///< Paths.
  std::vector<std::string> missing;  ///< Names.
};

/// What a program links, or with `of_libraries` a library too, as this machine's dynamic linker would find it. Nothing
/// of the file's is run. NVIDIA's driver and runtime are left out: they have no kernels of the program's.
SharedLibraries shared_libraries_of(const std::string& path, bool of_libraries, const Log& log);

/// Whether an ELF file has that name among its dynamic strings, as it does for a library that it links. Nothing is run.
bool names_library(std::string_view file, std::string_view name);

}  // namespace kpk::ops
