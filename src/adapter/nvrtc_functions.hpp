// The functions of NVRTC that the adapter stands in front of. Both of its libraries know them by their place here.
#pragma once

#include <array>
#include <cstddef>

namespace kpk::adapter {

/// The getters come first, as the size and then the bytes of each nvrtc::Output.
enum NvrtcFunction : size_t {
  kNvrtcCreate = 12,
  kNvrtcDestroy,
  kNvrtcCompile,
  kNvrtcAddName,
  kNvrtcGetName,
  kNvrtcSetCallback
};

constexpr auto kNvrtcFunctions = std::to_array<const char*>(
    {"nvrtcGetPTXSize", "nvrtcGetPTX", "nvrtcGetCUBINSize", "nvrtcGetCUBIN", "nvrtcGetLTOIRSize", "nvrtcGetLTOIR",
     "nvrtcGetNVVMSize", "nvrtcGetNVVM", "nvrtcGetOptiXIRSize", "nvrtcGetOptiXIR", "nvrtcGetProgramLogSize",
     "nvrtcGetProgramLog", "nvrtcCreateProgram", "nvrtcDestroyProgram", "nvrtcCompileProgram", "nvrtcAddNameExpression",
     "nvrtcGetLoweredName", "nvrtcSetFlowCallback"});

/// None has more than six arguments, and each is a pointer or an integer. So all can be called as this.
using NvrtcPointer = int (*)(void*, void*, void*, void*, void*, void*);

/// One call of the program's.
struct NvrtcRequest {
  size_t function;
  NvrtcPointer real;
  std::array<void*, 6> arguments;

  int pass_on() const {
    return real(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
  }
};

}  // namespace kpk::adapter
