// Takes the place of src/compiler/nvptx_compiler.cpp. The tests compile with ptxas.exe, while kpack
// still knows that it has no compiler of its own.

#include "compiler/nvptx_compiler.hpp"
#include "compiler/ptxas_program.hpp"

namespace kpk {

std::string_view nvptx_version() { return ""; }

std::string describe_nvptx() { return "without nvPTXCompiler"; }

uint32_t nvptx_toolkit() { return 0; }

const Compiler& nvptx_compiler() {
  static const auto* const program = new PtxasProgram(PtxasProgram::version_at(KPK_TEST_PTXAS), KPK_TEST_PTXAS);
  return *program;
}

}  // namespace kpk
