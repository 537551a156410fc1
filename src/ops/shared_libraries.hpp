#pragma once

#include <string>
#include <vector>

namespace kpk::ops {

struct SharedLibraries {
  std::vector<std::string> found;    ///< Paths.
  std::vector<std::string> missing;  ///< Names.
};

/// What a program links, or with `of_libraries` a library too, as this machine's dynamic linker would find it. Nothing
/// of the file's is run. NVIDIA's driver and runtime are left out: they have no kernels of the program's.
SharedLibraries shared_libraries_of(const std::string& path, bool of_libraries);

/// Whether it is an ELF file that names the adapter among its libraries.
bool links_adapter(std::string_view file);

/// Whether it is an ELF file that can be started.
bool is_program(std::string_view file);

}  // namespace kpk::ops
