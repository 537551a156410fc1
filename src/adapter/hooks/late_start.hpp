#pragma once

namespace kpk::adapter {

/// Puts the adapter in front of the driver in a process that has started without it. It does nothing if the adapter is
/// there already. Throws, and changes nothing, if CUDA has been initialised or another library wraps dlsym.
void start_late();

}  // namespace kpk::adapter
