// The RECORD of a Python distribution, which gives each of its files' hash and size.
#pragma once

#include <map>
#include <optional>

#include "rewrite/splice.hpp"

namespace kpk::ops {

/// `path` is of a file in a wheel or folder.
bool is_record(std::string_view path);
bool is_record_signature(std::string_view path);

/// `text`, the RECORD at `path`, with the rows for `changed` files brought up to date. All paths start at the same
/// folder. Empty if it lists none of those.
std::optional<std::string> update_record(std::string_view path, std::string_view text,
                                         const std::map<std::string, Chunks>& changed);

}  // namespace kpk::ops
