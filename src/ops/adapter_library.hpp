#pragma once

#include <string>

namespace kpk::ops {

/// Whether kpack has an adapter for this system.
extern const bool kHasAdapter;

/// The path of the adapter that belongs to this tool. Throws unless both the adapter and the library behind it load:
/// the dynamic linker would only warn, and then run a program without them.
///
/// The linker splits LD_PRELOAD at spaces and colons, and expands words such as $LIB in it. So for a folder with any of
/// those, the path leads through a link in the temporary folder.
std::string require_adapter();

}  // namespace kpk::ops
