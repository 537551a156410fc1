// Starts a program without making it a child that the host can notice.
//
// A process that has called exec sends its parent SIGCHLD, and wait() returns it. One that has not can be made to do
// neither. So each program is the child of a *keeper*: a process that never calls exec. It shares the host's memory, so
// making it copies nothing. It only waits, kills the program when the host says so or ends, and reaps it.
//
// Leaving the program to init would not do: in a container that is often the host itself, or reaps nobody.
#pragma once

#include <cstddef>

namespace kpk {

/// The name of a keeper in `ps`, and of its program until that has called exec.
constexpr const char* kKeeperName = "kpack-keeper";

/// All that a keeper reads. It must stay where it is until the keeper has been reaped.
struct Keeper {
  static constexpr size_t kStackBytes = 16 << 10;
  static constexpr int kMostStreams = 5;
  static constexpr int kExited = 128;

  /// What the keeper first sends over `control`.
  struct Report {
    int program;  ///< Its ID.
    int error;    ///< An error number if it could not be started, and otherwise 0.
  };

  // These are read only until the report is sent.
  char* const* arguments = nullptr;
  char* const* variables = nullptr;
  /// The host's descriptors that become the program's 0 to 4, or -1. Those for 3 and 4 are above 4.
  int streams[kMostStreams] = {-1, -1, -1, -1, -1};
  int descriptor_limit = 0;  ///< The host has no descriptor from this one up.

  /// The keeper's end of a socket. Each byte that it reads is a signal for the program. Once the other end is closed or
  /// shut down, it kills the program.
  int control = -1;
  int host = 0;

  // The keeper's own.
  int id = 0;
  volatile int exec_error = 0;
  alignas(64) char stack[kStackBytes];
  alignas(64) char exec_stack[kStackBytes];
};

/// Returns the keeper's ID, or -1 with errno set. Signals must be blocked. Only waitpid() with __WALL finds it, and its
/// exit status is the signal that has ended the program, or else kExited plus the program's status, up to 255.
///
/// Without `shares_memory` it is an ordinary forked child, for emulators that can make no other.
int start_keeper(Keeper& keeper, bool shares_memory);

}  // namespace kpk
