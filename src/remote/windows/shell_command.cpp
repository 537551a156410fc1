#include "remote/shell_command.hpp"

#include "os/windows/descriptor.hpp"
#include "os/windows/process_handle.hpp"

namespace kpk::remote {

struct ShellCommand::System {
  Handle job{CreateJobObjectW(nullptr, nullptr)};
  Handle reader;
  Handle shell;
  std::string output;
};

ShellCommand::ShellCommand(const std::string& command, const Environment& /*environment*/)
    : system_(std::make_unique<System>()) {
  const std::string shell = narrow(filled_text(GetSystemDirectoryW)) + "\\cmd.exe";
  std::array<HANDLE, 2> ends{};
  if (!system_->job || CreatePipe(ends.data(), &ends[1], nullptr, 0) == 0) fail_system("run", shell);
  system_->reader = Handle(ends[0]);
  const Handle writer(ends[1]);
  const Handle nothing(CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
                                   OPEN_EXISTING, 0, nullptr));
  // With /s, cmd.exe takes off the outer quotes and no others.
  system_->shell = spawn({shell, "/d", "/s", "/c"}, {.streams = {nothing.get(), writer.get(), nothing.get()},
                                                     .job = system_->job.get(),
                                                     .verbatim = " \"" + command + '"'});
}

ShellCommand::~ShellCommand() {
  if (WaitForSingleObject(system_->shell.get(), 0) == WAIT_TIMEOUT) TerminateJobObject(system_->job.get(), 1);
}

bool ShellCommand::has_ended() {
  constexpr size_t kLongestOutput = 1 << 20;
  // In this order, nothing that it has written is missed.
  const bool has_exited = WaitForSingleObject(system_->shell.get(), 0) != WAIT_TIMEOUT;
  DWORD waiting = 0;
  if (system_->output.size() < kLongestOutput &&
      PeekNamedPipe(system_->reader.get(), nullptr, 0, nullptr, &waiting, nullptr) != 0 && waiting > 0)
    system_->output += read_up_to(system_->reader.get(), waiting, "a command's output");
  return has_exited;
}

std::string ShellCommand::output() const { return system_->output; }

}  // namespace kpk::remote
