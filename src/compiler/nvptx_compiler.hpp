#pragma once

#include "compiler/compiler.hpp"

namespace kpk {

/// "13.0.88", or empty in a build without nvPTXCompiler. It is fixed when kpack is built, so that a warm start
/// never has to run the compiler.
std::string_view nvptx_version();

/// "nvPTXCompiler 13.0.88", or "without nvPTXCompiler".
std::string describe_nvptx();
/// 100 * major + minor, or 0.
uint32_t nvptx_toolkit();

/// nvPTXCompiler, which is linked in.
const Compiler& nvptx_compiler();

/// With nvPTXCompiler, on the calling thread.
inline std::string compile_ptx(std::string_view text, const CompileOptions& options) {
  return nvptx_compiler().compile({text, options});
}

}  // namespace kpk
