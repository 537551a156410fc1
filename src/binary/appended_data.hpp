#pragma once

#include <string_view>

namespace kpk {

/// What follows the last byte that the headers of an ELF or PE file account for, as a launcher keeps its application.
/// Empty if that is mere padding, and for any other file. Throws if the file is damaged.
std::string_view appended_data(std::string_view file);

}  // namespace kpk
