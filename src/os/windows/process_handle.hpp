// Starting processes, and reading their clocks, for the other files of this folder.
#pragma once

#include <array>
#include <vector>

#include "base/quantity.hpp"
#include "os/windows/system.hpp"

namespace kpk {

struct SpawnOptions {
  /// Standard input, output and error, of which any may be null. It inherits no other handle.
  std::array<HANDLE, 3> streams{};
  /// It then runs in the temporary folder, has no console, and ends with this process.
  bool is_helper = false;
  /// A job for another process than a helper to run in. It then has a console of its own, with no window.
  HANDLE job = nullptr;
  /// The end of the command line, for a program with rules of its own for quoting.
  std::string verbatim{};
};

/// `command` starts with a path. Throws if it cannot be started.
Handle spawn(const std::vector<std::string>& command, const SpawnOptions& options);

/// As programs that start from main() take it apart again.
std::string command_line(const std::vector<std::string>& command);

struct ProcessTimes {
  uint64_t start = 0;  ///< In ticks since 1601.
  Seconds cpu{};
};

/// `read` is GetProcessTimes or GetThreadTimes.
inline ProcessTimes read_times(decltype(&GetProcessTimes) read, HANDLE handle) {
  constexpr double kTick = 1e-7;
  FILETIME start{};
  FILETIME end{};
  FILETIME kernel{};
  FILETIME user{};
  read(handle, &start, &end, &kernel, &user);
  return {ticks_of(start), Seconds(kTick * static_cast<double>(ticks_of(kernel) + ticks_of(user)))};
}

}  // namespace kpk
