#pragma once

#include <string>
#include <string_view>

namespace kpk::ops {

/// The text as one word of a command that the user may paste into this system's shell: quoted, if it needs that.
std::string shell_word(std::string_view text);
/// The same for a path, which must not pass for an option.
std::string shell_path(std::string_view path);

}  // namespace kpk::ops
