// The environment as kpack's own threads see it. A single-threaded program may call setenv() at any time, so they must
// not read the real one.
#pragma once

#include "os/environment.hpp"

namespace kpk {

/// Has the calling thread read `snapshot` from now on. It must outlive that use; null ends it.
void use_environment(const Environment* snapshot);

/// As getenv(), but from the thread's snapshot if it has one.
const char* find_variable(const char* name);

}  // namespace kpk
