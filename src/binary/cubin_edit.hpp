// Changes to a cubin's ELF tables. Of an instruction they touch only an address that the driver would have written.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace kpk {

using NumbersByName = std::map<std::string, uint64_t, std::less<>>;

/// Has the kernels use these addresses for these variables, in place of the cubin's own copies. Throws if one of them
/// is reached by an unknown kind of relocation.
std::string bind_variables(std::string_view cubin, const NumbersByName& addresses);

/// Makes variables seem smaller than they are.
std::string shrink_variables(std::string_view cubin, const NumbersByName& sizes);

}  // namespace kpk
