// What nvPTXCompiler and the ptxas program share, since they are one compiler in two forms.
#pragma once

#include "compiler/compiler.hpp"

namespace kpk {

/// 1209 for "12.9.86", and 0 for an empty version.
uint32_t toolkit_of(std::string_view version);

std::vector<std::string> ptxas_arguments(const CompileInput& input, uint32_t toolkit);

/// Its first lines, each after a line feed. Their numbers count in `text`, which the user never sees, so the lines of
/// that are quoted instead.
std::string describe_compiler_log(std::string_view log, std::string_view text);

/// For the whole log, as it came. It says so, or else gives up with no cause, since there was no memory for that
/// message.
bool shows_lack_of_memory(std::string_view log);

}  // namespace kpk
