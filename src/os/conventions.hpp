// What things are called on this system, and where they are installed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kpk {

/// What a program's name ends in.
extern const std::string_view kProgramSuffix;
extern const char* const kDriverLibrary;
extern const char* const kRemotePlugin;
/// The variable without which there is no default cache.
extern const char* const kHomeVariable;
/// The variable that lists folders of shared libraries.
extern const char* const kLibraryPathVariable;
/// Whether a build can have nvPTXCompiler in it. Where it cannot, a ptxas program takes its place.
extern const bool kCanLinkCompiler;
/// Whether commands go through a POSIX shell, both the user's and those with which nvcc runs its tools.
extern const bool kHasPosixShell;

/// Whether a ScopedLocale can have the C library speak UTF-8.
extern const bool kHasUtf8Locale;

/// Empty if the environment does not say.
std::string default_cache_directory();

/// The CUDA toolkits that are installed in the usual place.
std::vector<std::string> installed_toolkits();
/// The one that the environment or a link names, which need not exist.
std::string default_toolkit();

/// Where a toolkit, or one of NVIDIA's wheels, may keep its shared libraries.
std::vector<std::string> library_folders_in(const std::string& toolkit);
/// Those that kLibraryPathVariable lists, and those that the system's packages fill.
std::vector<std::string> listed_library_folders();
std::vector<std::string> system_library_folders();

/// The file of nvJitLink for a major version of CUDA.
std::string jit_linker_name(uint32_t major);

/// Where pip installs in a virtual or conda environment.
std::vector<std::string> site_packages_in(const std::string& prefix);

}  // namespace kpk
