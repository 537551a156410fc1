#include <algorithm>

#include "commands.hpp"
#include "loader/settings.hpp"
#include "os/process.hpp"
#include "output.hpp"

namespace kpk::tool {
namespace {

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

Row row_of(const Json& status) {
  const auto units = [&](const char* kind) {
    return cat(status[kind].value("done", 0), '/', status[kind].value("total", 0));
  };
  return {status["pid"].dump(),
          status["ready"] ? "yes" : "no",
          units("needed"),
          units("background"),
          cat(status["needed"].value("failed", 0)),
          format_duration(Seconds(status.value("eta_seconds", 0.0))),
          cat(status.value("compiled_after_ready", 0))};
}

}  // namespace

int run(const StatusCommand& command) {
  const std::string pattern = command.file.empty() ? read_settings().status_file : absolute_path(command.file);
  if (pattern.empty())
    fail(ErrorKind::kInvalidArgument, "set KPACK_STATUS_FILE as it is for the processes, or name the file");
  if (command.expect > 1 && !contains(pattern, "%p")) {
    fail(ErrorKind::kInvalidArgument, "several processes would overwrite ", pattern,
         "; put %p, the process ID, into KPACK_STATUS_FILE");
  }
  Json processes = Json::array();
  std::vector<Row> rows{{"process", "ready", "needed", "background", "failed", "left", "late"}};
  size_t ready = 0;
  for (const std::string& path : files_for(pattern)) {
    const std::optional<Json> status = read_live_status(path);
    if (!status || !status->contains("needed") || !status->contains("background")) continue;
    ready += (*status)["ready"] ? 1 : 0;
    rows.push_back(row_of(*status));
    processes.push_back(*status);
  }
  const bool all_ready = ready == processes.size() && ready >= command.expect;
  if (command.json) {
    print_json({{"ready", all_ready}, {"processes", processes}});
  } else {
    if (!processes.empty()) print_table(rows, "rlrrrrr");
    print(cat(ready, " of ", std::max<size_t>(processes.size(), command.expect), " ready"));
  }
  return all_ready || !command.ready ? kSuccess : kFailure;
}

}  // namespace kpk::tool
