#include <algorithm>

#include "commands.hpp"
#include "output.hpp"

namespace kpk::tool {
namespace {

int report_check(const ops::WarmCheck& check, bool as_json) {
  std::vector<std::string> messages = print_omissions(check.omissions);
  std::ranges::move(print_errors(check.errors), std::back_inserter(messages));
  const uint64_t cached = check.units - check.missing;
  if (as_json) {
    print_json({{"units", check.units},
                {"compiled", 0},
                {"cached", cached},
                {"failed", 0},
                {"missing", check.missing},
                {"unknown_names", check.unknown_names},
                {"stale_names", check.stale_names},
                {"errors", messages}});
  } else {
    print(cat(count_of(check.units, "unit"), ": ", cached, " cached, ", check.missing, " would be compiled"));
  }
  if (check.stale_names > 0) {
    print_error(cat("the profile has ", count_of(check.stale_names, "stale name"),
                    ", which a library lacks for one of the GPUs, so the kernels in their place are not checked. "
                    "Record it again with 'kpack run --record'."));
  }
  return check.missing == 0 && check.stale_names == 0 && messages.empty() ? kSuccess : kFailure;
}

int report_warming(const ops::WarmResult& result, bool as_json) {
  const std::vector<std::string> unread = print_omissions(result.omissions);
  std::vector<std::string> messages = print_errors(result.errors);
  messages.insert(messages.end(), unread.begin(), unread.end());
  const kpk_counts& counts = result.counts;
  if (as_json) {
    print_json({{"units", counts.total},
                {"compiled", compiled_in(counts)},
                {"cached", counts.cached},
                {"failed", counts.failed},
                {"unknown_names", result.unknown_names},
                {"stored", result.is_stored},
                {"seconds", result.seconds},
                {"errors", messages}});
  } else if (counts.total == 0 && result.errors.empty()) {
    print_summary("Nothing to compile: no kernel that was asked for takes the PTX route.");
  } else {
    print_summary(cat(count_of(counts.total, "unit"), ": ", compiled_in(counts), " compiled, ", counts.cached,
                      " cached, ", counts.failed, " failed"));
  }
  return messages.empty() ? kSuccess : kFailure;
}

}  // namespace

int run(const WarmCommand& command) {
  if (command.check) return report_check(ops::check_warm(command, user_settings(), visible_steps()), command.json);
  return report_warming(ops::warm(command, user_settings(), visible_steps()), command.json);
}

}  // namespace kpk::tool
