#include "commands.hpp"
#include "os/terminal.hpp"
#include "output.hpp"

namespace kpk::tool {

int run(const BuildCommand& command) {
  const ops::BuildResult result = ops::build(command, user_settings(), visible_steps());
  for (const std::string& warnings : result.nvcc_warnings) print_line(warnings);
  if (command.fatbin) {
    if (command.json) print_json({{"output", command.output}});
  } else if (command.json) {
    print_json({{"output", command.output},
                {"module_count", result.modules},
                {"kernel_count", result.kernels},
                {"bytes", result.bytes}});
  } else {
    print_summary(cat(command.output, ": ", count_of(result.modules, "module"), ", ",
                      count_of(result.kernels, "kernel"), ", ", format_size(result.bytes)));
  }
  return kSuccess;
}

}  // namespace kpk::tool
