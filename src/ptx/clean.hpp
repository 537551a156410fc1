#pragma once

#include <string>
#include <string_view>

namespace kpk::ptx {

/// PTX as the rest of kpack expects it, however it was saved: ASCII, lines ended by "\n", no comments, no
/// blank lines and single spaces. The compiler refuses a BOM or a non-ASCII byte even in a comment or a
/// path. Cleaning clean text changes nothing. Throws on a NUL inside the text, after which the compiler
/// would silently ignore the rest.
std::string clean(std::string_view file);

/// Whether the first thing after any comments is a `.version` directive.
bool looks_like_ptx(std::string_view file);

}  // namespace kpk::ptx
