#include <algorithm>

#include "commands.hpp"
#include "output.hpp"

namespace kpk::tool {

int run(const VerifyCommand& command) {
  const ops::VerifyResult result = ops::verify(command, user_settings(), visible_steps());
  std::vector<std::string> messages = print_errors(result.errors);
  std::ranges::move(print_omissions(result.omissions), std::back_inserter(messages));
  if (command.json) {
    print_json({{"ok", messages.empty()},
                {"images", result.images},
                {"units", result.units.value_or(0)},
                {"errors", messages}});
  } else if (messages.empty()) {
    print_summary(cat(ops::describe_paths(command.paths), ": ", count_of(result.images, "image"), " intact",
                      result.units ? cat(", ", count_of(*result.units, "unit"), " assembled") : ""));
  }
  return messages.empty() ? kSuccess : kFailure;
}

}  // namespace kpk::tool
