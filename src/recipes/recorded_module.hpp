#pragma once

#include "package/module.hpp"

namespace kpk {

/// A module whose compile cannot be repeated from a library's file, as a recording keeps it. Of its SASS, only the
/// architectures are kept.
struct RecordedModule {
  /// What the program's load has needed. The numbers are stored.
  enum class Need : uint8_t {
    kNamedKernels = 0,  ///< Those that the profile lists.
    kAllUnits = 1,
    kWhole = 2,
    kPiece = 3,   ///< Relocatable code, for the driver's linker.
    kDriver = 4,  ///< kpack could not serve it.
  };

  Module module;
  Need need = Need::kNamedKernels;
};

std::string encode_recorded_module(const RecordedModule& recorded);
/// Throws if the bytes are damaged.
RecordedModule decode_recorded_module(std::string_view bytes);

}  // namespace kpk
