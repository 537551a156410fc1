// The driver's compiler, through cuLink*, which scales over threads where loading PTX does not.
#pragma once

#include <mutex>
#include <shared_mutex>

#include "compile/compiler.hpp"

namespace kpk {

/// For compile_ptx(). It runs in the primary context of a GPU of the target architecture: one that the
/// program is using, if there is one.
std::string compile_with_driver(std::string_view text, const CompileOptions& options, CompileControl control);

/// Waits for the driver's compiles and holds new ones off, so that a context can be reset.
std::unique_lock<std::shared_mutex> hold_driver_compiles();

/// A fatbin of clean PTX. It is the only way to give the driver every ptxas option.
std::string wrap_for_driver(std::string_view text, std::string_view ptxas);

}  // namespace kpk
