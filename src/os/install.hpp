// Finds the other files of kpack's own install, and programs on PATH.
//
// An install has the folders bin and lib side by side, and may be moved. So every file is found from the one that holds
// the running code: the library, the tool, or a program that has linked the library statically.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kpk {

/// The real path of the file that holds this code.
std::string own_file();

/// The folder that holds bin and lib.
std::string install_root();

/// The path of `name` in the install's `folder`, or else beside own_file() if it lies there. It need not exist.
std::string installed_file(std::string_view folder, std::string_view name);

/// Each program of this name in the absolute folders of PATH, in their order.
std::vector<std::string> programs_on_path(const std::string& name);

}  // namespace kpk
