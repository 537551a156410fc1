#pragma once

#include <memory>
#include <string>
#include <vector>

namespace kpk {

/// Each string is "NAME=VALUE". On Windows, where case does not count, the names are in capitals.
using Environment = std::shared_ptr<const std::vector<std::string>>;

/// The calling thread's snapshot, or if it has none a new one.
Environment current_environment();

}  // namespace kpk
