#pragma once

#include <memory>
#include <string>

#include "os/environment.hpp"

namespace kpk::remote {

/// A user's command line, run by /bin/sh or cmd.exe with no input and no terminal. Its output never reaches a disk.
class ShellCommand {
 public:
  /// On Windows, where any thread may read the process's own environment, it gets that. Throws if there is no shell.
  ShellCommand(const std::string& command, const Environment& environment);
  /// If it has not ended, this kills it and all that it has started.
  ~ShellCommand();
  ShellCommand(const ShellCommand&) = delete;
  ShellCommand& operator=(const ShellCommand&) = delete;

  /// Call it often, since the command may be waiting for its output to be taken.
  bool has_ended();
  /// Its standard output, once it has ended.
  std::string output() const;

 private:
  struct System;
  std::unique_ptr<System> system_;
};

}  // namespace kpk::remote
