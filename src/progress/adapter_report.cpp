#include "progress/adapter_report.hpp"

#include <map>

#include "progress/status.hpp"

namespace kpk {

std::optional<std::string> AdapterReport::summary(const Progress& progress) const {
  if (served + nvrtc_served == 0) return std::nullopt;
  std::vector<std::string> kinds;
  if (served > 0) kinds.push_back(count_of(served, "module"));
  if (nvrtc_served > 0) kinds.push_back(count_of(nvrtc_served, "NVRTC program"));
  const kpk_counts counts = all_work(progress);
  return cat("kpack: ", join(kinds, " and "), " served",
             deferred > 0 ? cat(", with ", count_of(deferred, "kernel"), " deferred") : "", "; ",
             count_of(compiled_in(counts), "unit"), " compiled, ", counts.cached, " cached",
             counts.failed > 0 ? cat(", ", counts.failed, " failed") : "", "; the program waited ",
             format_duration(waited),
             nvrtc_passed_on > 0 ? cat("; ", count_of(nvrtc_passed_on, "NVRTC program"), " passed on") : "",
             unknown_names > 0 ? cat("; ", count_of(unknown_names, "name"), " in the profile matched no kernel") : "");
}

std::vector<std::string> AdapterReport::shortfalls() const {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const Note& note : left) by_reason[note.reason].push_back(printable(note.name));
  std::vector<std::string> lines;
  for (const Note& note : unreached) lines.push_back(cat("could not reach ", printable(note.name), ": ", note.reason));
  for (const auto& [reason, names] : by_reason)
    lines.push_back(cat("left ", join(names, ", "), " to the driver: ", reason));
  return lines;
}

}  // namespace kpk
