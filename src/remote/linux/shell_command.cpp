#include "remote/shell_command.hpp"

#include "os/child_process.hpp"
#include "os/linux/environment.hpp"

namespace kpk::remote {
namespace {

ChildProcess start_shell(const std::string& command, const Environment& environment, const MemoryFile& output) {
  use_environment(&environment);  // This plug-in's copy, which no other code on this thread sets.
  const std::unique_ptr<const Environment, void (*)(const Environment*)> in_use(
      &environment, [](const Environment* /*snapshot*/) { use_environment(nullptr); });
  return ChildProcess({"/bin/sh", "-c", "exec </dev/null; " + command}, {&output});
}

}  // namespace

struct ShellCommand::System {
  System(const std::string& command, const Environment& environment)
      : shell(start_shell(command, environment, output)) {}

  MemoryFile output;
  ChildProcess shell;
};

ShellCommand::ShellCommand(const std::string& command, const Environment& environment)
    : system_(std::make_unique<System>(command, environment)) {}

ShellCommand::~ShellCommand() = default;

bool ShellCommand::has_ended() { return system_->shell.has_ended(); }

std::string ShellCommand::output() const { return system_->output.read(); }

}  // namespace kpk::remote
