// Reads the status files of running processes, as a readiness probe does.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace kpk::ops {

struct Readiness {
  std::vector<nlohmann::ordered_json> processes;  ///< Each status as it was written, in the order of the files' names.
  size_t ready = 0;
  bool is_ready = false;  ///< All of them are, and they are as many as expected.
};

/// In `pattern`, "%p" stands for any process ID. A file counts only if the process that wrote it is still running.
Readiness read_readiness(const std::string& pattern, unsigned expected);

}  // namespace kpk::ops
