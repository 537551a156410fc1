// The lists that installers keep of a package's files, with their hashes: a Python distribution's RECORD, and conda's
// records of a package and of its install.
#pragma once

#include <map>
#include <optional>

#include "rewrite/splice.hpp"

namespace kpk::ops {

/// New contents, by the paths of their files.
using Changes = std::map<std::string, Chunks>;

/// `path` is of a file in a wheel or folder.
bool is_package_record(std::string_view path);
/// Whether it signs a RECORD, or the files of a jar.
bool is_signature(std::string_view path);

/// "xgboost-2.1.0".
std::string package_name(std::string_view record_path);

// In these, `text` is the record at `path`, and all paths start at the same folder.

std::vector<std::string> files_in_record(std::string_view path, std::string_view text);
/// With the hashes and sizes of the `changed` files. Empty if it lists none of those.
std::optional<std::string> update_record(std::string_view path, std::string_view text, const Changes& changed);

/// The records in the folders above a file with this real path, which are those that may list it.
std::vector<std::string> records_above(const std::string& path);

}  // namespace kpk::ops
