#include <algorithm>

#include "commands.hpp"
#include "ops/status_files.hpp"
#include "output.hpp"

namespace kpk::tool {
namespace {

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

void print_processes(const std::vector<Json>& processes) {
  std::vector<Row> rows{{"process", "ready", "needed", "background", "failed", "left", "late"}};
  for (const Json& status : processes) rows.push_back(row_of(status));
  if (!processes.empty()) print_table(rows, "rlrrrrr");
  for (const Json& status : processes) {
    const auto reasons = status.value("held_by", std::vector<std::string>());
    if (!reasons.empty()) print(cat(status["pid"].dump(), " is not ready: ", join(reasons, "; ")));
  }
}

}  // namespace

int run(const StatusCommand& command) {
  const std::string pattern = command.file.empty() ? read_settings().status_file : absolute_path(command.file);
  if (pattern.empty())
    fail(ErrorKind::kInvalidArgument, "set KPACK_STATUS_FILE as it is for the processes, or name the file");
  const ops::Readiness readiness = ops::read_readiness(pattern, command.expect);
  if (command.json) {
    print_json({{"ready", readiness.is_ready}, {"processes", readiness.processes}});
  } else {
    print_processes(readiness.processes);
    print(cat(readiness.ready, " of ", std::max<size_t>(readiness.processes.size(), command.expect), " ready"));
  }
  return readiness.is_ready || !command.ready ? kSuccess : kFailure;
}

}  // namespace kpk::tool
