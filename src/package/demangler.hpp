#pragma once

#include <optional>
#include <string>

namespace kpk {

/// Empty if `mangled` is no C++ name, or would demangle to more than a name's limit. Safe on a thread with any stack.
std::optional<std::string> run_demangler(const std::string& mangled);

}  // namespace kpk
