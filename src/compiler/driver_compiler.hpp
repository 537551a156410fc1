// The driver's compiler, through cuLink*, which scales over threads where loading PTX does not.
#pragma once

#include "compiler/compiler.hpp"

namespace kpk {

/// Initialises CUDA. It compiles only for this machine's GPUs, in a context that link_contexts.hpp chooses.
const Compiler& driver_compiler();

/// A fatbin of clean PTX. It is the only way to give the driver every ptxas option.
std::string wrap_for_driver(std::string_view text, std::string_view ptxas);

}  // namespace kpk
