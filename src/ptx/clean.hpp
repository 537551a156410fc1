#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kpk::ptx {

/// Part of the cache key of a module that is compiled whole. Raise it only if the clean text of the same PTX could
/// compile to other code.
constexpr uint32_t kCleanerVersion = 2;

/// PTX as the rest of kpack expects it, however it was saved: ASCII, lines ended by "\n", single spaces, and no
/// comments, line markers or blank lines. Cleaning clean text changes nothing.
///
/// Text that ptxas takes keeps exactly the tokens that ptxas sees, so only "\n" ends a `//` comment. Some text that
/// ptxas refuses is repaired: a BOM, UTF-16, non-ASCII comments and paths, and a file whose lines all end in CR.
/// Throws on a NUL inside the text, after which the compiler would silently ignore the rest.
std::string clean(std::string_view file);

/// Enough of clean(file) for read_header(). It rarely has to read more than the first lines.
std::string clean_header(std::string_view file);

/// Whether the first token is a `.version` directive.
bool looks_like_ptx(std::string_view file);

}  // namespace kpk::ptx
