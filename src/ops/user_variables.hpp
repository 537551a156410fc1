#pragma once

#include <set>
#include <string>

#include "package/module.hpp"

namespace kpk::ops {

/// The C++ names of the module's variables that a program may set or read by name. They are the same in each source
/// file that includes a variable's declaration. It leaves out what compilers and libraries' headers put into every
/// module. Throws if the module is damaged.
std::set<std::string> user_variables(const Module& module);

}  // namespace kpk::ops
