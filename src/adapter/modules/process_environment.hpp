// What the adapter has learnt about its process.
#pragma once

#include "adapter/modules/decide.hpp"

namespace kpk::adapter {

ProcessEnvironment process_environment();

/// For a driver function with a signature that the hooks do not know, which they then cannot cover.
void note_unknown_function(const char* function);
/// For when anything in the process asks for cuGetExportTable.
void note_private_access();

}  // namespace kpk::adapter
