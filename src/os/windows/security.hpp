// Access lists, as far as kpack needs them: private files, and who else could write to a folder.
#pragma once

#include "os/files.hpp"
#include "os/windows/system.hpp"

namespace kpk {

/// For a call that creates something. Null leaves the permissions to the folder above.
SECURITY_ATTRIBUTES* attributes_for(Access access);

/// Fills in the three members that say who else owns or can write it. `file` needs READ_CONTROL.
void read_permissions(HANDLE file, FileStatus& status);

}  // namespace kpk
