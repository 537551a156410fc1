#include "commands.hpp"
#include "output.hpp"

namespace kpk::tool {

int run(const EmbedCommand& command) {
  const ops::EmbedResult result = ops::embed(command, user_settings(), visible_steps());
  if (command.json) {
    print_json({{"names", result.names}, {"units", result.units}, {"bytes", result.bytes}});
  } else {
    print_summary(cat("Embedded a profile of ", count_of(result.names, "name"), " and ", count_of(result.units, "unit"),
                      " in ", printable(command.paths.names[0]), ": ", format_size(result.bytes), '.'));
  }
  return kSuccess;
}

}  // namespace kpk::tool
