// Whether the program gets a module whole or split.
#pragma once

#include <cstdint>

#include "driver/interposers.hpp"
#include "loader/settings.hpp"

namespace kpk::adapter {

/// How the program handed its code to the driver.
enum class Form {
  kWrapper,  ///< The CUDA runtime's wrapper around a fatbin.
  kFatbin,   ///< A bare fatbin in memory.
  kText,     ///< PTX in memory.
  kFile,
};

enum class Api { kLibrary, kModule };

/// All that the choice depends on.
struct Circumstances {
  Form form = Form::kText;
  Api api = Api::kLibrary;
  uint64_t ptx_bytes = 0;
  /// Something in the process has asked for cuGetExportTable, the way to the driver's private functions.
  bool has_private_access = false;
  Bypass bypass = Bypass::kNever;
  Splitting splitting = Splitting::kAuto;
};

/// A split module is empty until a kernel or a variable in it is looked up through the adapter. This says why one might
/// be found in another way, so that the module must be served whole. Null if it may be split.
const char* reason_to_serve_whole(const Circumstances& circumstances);

}  // namespace kpk::adapter
