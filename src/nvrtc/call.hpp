// One call of nvrtcCompileProgram, with all that the program has given for it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arch/arch.hpp"

namespace kpk::nvrtc {

/// Of a call once it is encoded. A larger one is left to the program.
constexpr uint64_t kMostCallBytes = uint64_t{64} << 20;

struct Header {
  std::string name;
  std::string text;
};

struct Call {
  std::string library;   ///< The path of the program's NVRTC.
  uint32_t toolkit = 0;  ///< Its version: 100 * major + minor.
  std::string folder;    ///< The program's working folder, which NVRTC looks into.
  uint32_t gpu = 0;      ///< The number of the architecture that the program was running on, or 0 if unknown.

  std::optional<std::string> name;
  std::string source;
  std::vector<Header> headers;
  std::vector<std::string> options;
  std::vector<std::string> expressions;  ///< For nvrtcGetLoweredName.
};

std::string encode_call(const Call& call);
/// Throws if the bytes are damaged.
Call decode_call(std::string_view bytes);

}  // namespace kpk::nvrtc
