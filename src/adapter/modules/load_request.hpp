#pragma once

#include <cuda.h>

#include <span>

#include "package/module.hpp"

namespace kpk::adapter {

/// How the program handed its code to the driver.
enum class Form {
  kWrapper,  ///< The CUDA runtime's wrapper around a fatbin.
  kFatbin,   ///< A bare fatbin in memory.
  kText,     ///< PTX in memory.
  kFile,
};

/// The options of a call that loads code.
struct LoadOptions {
  std::span<const CUjit_option> jit;
  void** jit_values = nullptr;
  std::span<const CUlibraryOption> library;
  void** library_values = nullptr;
  bool is_for_shell = false;  ///< The call is the adapter's own, for a runtime that has loaded a shell in its place.

  /// Whether the program expects the compiler's complaints.
  bool has_error_log() const;
  /// Fills in the outputs as the driver does when it has nothing to say.
  void report_success() const;
};

/// What a program asks the driver to load.
struct LoadRequest {
  /// Its images are borrowed from the program, and have the ptxas options that the call implies.
  Module module;
  Form form = Form::kFile;
  /// Where the fatbin is, if it is one.
  const void* fatbin = nullptr;
  /// No compiler could have anything to do with it: it is a cubin, an empty fatbin or no code at all.
  bool is_inert = false;
  /// Why only the driver can compile it, or empty.
  std::string reason;
  bool is_piece = false;  ///< Relocatable code, which is of use only to a link.
  bool has_compiler_options = false;
  unsigned target = 0;  ///< The number of the architecture that CU_JIT_TARGET names, if it is given.
  /// The fatbins that a device link has made the module of.
  std::vector<const void*> pieces;

  /// Gives the module the PTX of its pieces. That copies them, so it is left until no SASS is seen to fit.
  void add_link_sets();
};

bool is_wrapper(const void* image);

/// Empty unless it is a regular file.
SharedBytes read_image_file(const char* path);

/// These throw if the image is damaged. One in memory is a fatbin, its wrapper, a cubin or PTX, with no length.
LoadRequest read_request(const void* image, const LoadOptions& options);
LoadRequest read_request(const SharedBytes& file, const LoadOptions& options);

}  // namespace kpk::adapter
