#include "ops/status_files.hpp"

#include <algorithm>

#include "base/quantity.hpp"
#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace kpk::ops {
namespace {

using Json = nlohmann::ordered_json;

/// The files that a pattern with "%p" stands for, wherever in the path that is.
std::vector<std::string> files_for(const std::string& pattern) {
  const size_t mark = pattern.find("%p");
  if (mark == std::string::npos) return {pattern};
  const size_t start = pattern.find_last_of(kPathSeparators, mark) + 1;
  std::vector<std::string> files;
  for (const std::string& name : list_directory(pattern.substr(0, start))) {
    // What follows the ID may start with a digit too, so each length is tried.
    for (size_t end = mark - start; end < name.size() && is_digit(name[end]); ++end) {
      const std::string path = replace_all(pattern, "%p", name.substr(mark - start, end + 1 - (mark - start)));
      if (path.substr(start, path.find_first_of(kPathSeparators, start) - start) == name) files.push_back(path);
    }
  }
  std::ranges::sort(files);
  return files;
}

/// Empty unless a process that is still running wrote it. A restarted container has its old files and, often, the
/// same process IDs again.
std::optional<Json> read_live_status(const std::string& path) {
  constexpr uint64_t kLargestStatus = 16 * kMiB;
  try {
    Json status = Json::parse(read_file(path, kLargestStatus));
    if (process_start(status.at("pid").get<int>()) != status.at("process_start").get<uint64_t>()) return std::nullopt;
    return status.at("ready").is_boolean() ? std::optional(std::move(status)) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

Readiness read_readiness(const std::string& pattern, unsigned expected) {
  if (expected > 1 && !contains(pattern, "%p")) {
    fail(ErrorKind::kInvalidArgument, "several processes would overwrite ", pattern,
         "; put %p, the process ID, into KPACK_STATUS_FILE");
  }
  Readiness readiness;
  for (const std::string& path : files_for(pattern)) {
    const std::optional<Json> status = read_live_status(path);
    if (!status || !status->contains("needed") || !status->contains("background")) continue;
    if (status->at("ready").get<bool>()) ++readiness.ready;
    readiness.processes.push_back(*status);
  }
  readiness.is_ready = readiness.ready == readiness.processes.size() && readiness.ready >= expected;
  return readiness;
}

}  // namespace kpk::ops
