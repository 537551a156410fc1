#pragma once

#include "compile/compiler.hpp"

namespace kpk {

/// "13.0.88", or empty in a build without nvPTXCompiler. It is fixed when kpack is built, so that a warm start
/// never has to run the compiler.
std::string_view nvptx_version();

/// "nvPTXCompiler 13.0.88", or "without nvPTXCompiler".
std::string describe_nvptx();
/// 100 * major + minor, or 0.
uint32_t nvptx_toolkit();

/// For compile_ptx(), which has the guards that both compilers need.
std::string compile_with_nvptx(std::string_view text, const CompileOptions& options, CompileControl control);

}  // namespace kpk
