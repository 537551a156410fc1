// nvJitLink, which joins relocatable cubins and turns LTO-IR into PTX. It is large and seldom needed, so it is opened
// at run time from an installed toolkit.
#pragma once

#include "compiler/compiler.hpp"

namespace kpk {

/// Whether this machine has an nvJitLink of nvPTXCompiler's major version. Asking does not open it.
bool has_nvjitlink();

/// Its input is a fatbin for each relocatable cubin.
const Compiler& nvjitlink();

/// One PTX module of fatbins that all hold LTO-IR. It opens the library, so it is not for a worker.
std::string link_lto_ir(const std::vector<std::string_view>& fatbins, Arch target);

}  // namespace kpk
