#include "os/child_process.hpp"
#include "os/files.hpp"
#include "os/install.hpp"

namespace kpk {

ProcessResult run_process(std::vector<std::string> command) {
  if (!has_folder(command.at(0))) {
    const std::vector<std::string> found = programs_on_path(command[0]);
    if (found.empty()) fail(ErrorKind::kNotFound, "cannot run ", command[0], ": it is not on PATH");
    command[0] = found[0];
  }
  const MemoryFile output;
  const int status = ChildProcess(command, {&output, &output}, ChildProcess::Role::kCommand).wait();
  return {status, output.read()};
}

}  // namespace kpk
