// A keeper runs in the host's memory with the thread-local storage of the thread that made it, which goes on running.
// So this file calls no library, not even to set errno, and is compiled with no sanitizer and no stack protector.
#include "os/linux/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>

// The same as clone(), which ThreadSanitizer would take for a fork.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __clone(int (*body)(void*), void* stack, int flags, void* argument, ...);

namespace kpk {
namespace {

constexpr long kSignalSetBytes = 8;
constexpr int kLastSignal = 64;

/// Returns the result, or minus the error number.
long system_call(long number, long a = 0, long b = 0, long c = 0, long d = 0) {
#if defined(__x86_64__)
  register long fourth asm("r10") = d;
  asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(fourth) : "rcx", "r11", "memory");
  return number;
#else
  register long which asm("x8") = number;
  register long first asm("x0") = a;
  register long second asm("x1") = b;
  register long third asm("x2") = c;
  register long fourth asm("x3") = d;
  asm volatile("svc 0" : "+r"(first) : "r"(which), "r"(second), "r"(third), "r"(fourth) : "memory");
  return first;
#endif
}

long address_of(const void* object) { return reinterpret_cast<long>(object); }

void set_blocked_signals(uint64_t mask) {
  system_call(SYS_rt_sigprocmask, SIG_SETMASK, address_of(&mask), 0, kSignalSetBytes);
}

/// No handler of the host's may run here. And with SIGCHLD ignored, the program's status would be lost.
void reset_signals() {
  static constexpr uint64_t kDefaultAction[4] = {};
  set_blocked_signals(UINT64_MAX);
  for (int signal = 1; signal <= kLastSignal; ++signal)
    system_call(SYS_rt_sigaction, signal, address_of(kDefaultAction), 0, kSignalSetBytes);
}

/// A copy of the host's socket or pipe would keep that open after the host has closed it.
void close_others(const Keeper& keeper) {
  for (int descriptor = 0; descriptor < keeper.descriptor_limit; ++descriptor) {
    bool is_needed = descriptor == keeper.control;
    for (const int stream : keeper.streams) is_needed = is_needed || stream == descriptor;
    if (!is_needed) system_call(SYS_close, descriptor);
  }
}

int become_program(void* argument) {
  Keeper& keeper = *static_cast<Keeper*>(argument);
  system_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  if (system_call(SYS_getppid) != keeper.id) return 1;
  system_call(SYS_setpgid, 0, 0);
  for (int number = 0; number < Keeper::kMostStreams; ++number) {
    if (keeper.streams[number] >= 0) system_call(SYS_dup3, keeper.streams[number], number, 0);
  }
  // A crash is reported to the host, and would fill the disk with a core file for every unit.
  static constexpr uint64_t kZeroLimit[2] = {};
  system_call(SYS_prlimit64, 0, RLIMIT_CORE, address_of(kZeroLimit), 0);
  set_blocked_signals(0);
  keeper.exec_error = static_cast<int>(-system_call(SYS_execve, address_of(keeper.arguments[0]),
                                                    address_of(keeper.arguments), address_of(keeper.variables)));
  return 1;
}

/// Returns the program's status.
int wait_for_program(const Keeper& keeper, int program) {
  const uint64_t child_signal = uint64_t{1} << (SIGCHLD - 1);
  const auto signals =
      static_cast<int>(system_call(SYS_signalfd4, -1, address_of(&child_signal), kSignalSetBytes, SFD_NONBLOCK));
  int status = 0;
  while (system_call(SYS_wait4, program, address_of(&status), WNOHANG) == 0) {
    pollfd watched[2] = {{keeper.control, POLLIN, 0}, {signals, POLLIN, 0}};
    // A child of the host's may have kept the socket open, so the host's end is also looked for now and then.
    timespec patience{0, 200'000'000};
    system_call(SYS_ppoll, address_of(watched), 2, address_of(&patience), 0);
    char signal = 0;
    if (watched[0].revents != 0 && system_call(SYS_read, keeper.control, address_of(&signal), 1) == 1) {
      system_call(SYS_kill, program, signal);
    } else if (watched[0].revents != 0 || system_call(SYS_getppid) != keeper.host) {
      system_call(SYS_kill, -program, SIGKILL);  // Its group has whatever it has started itself.
      system_call(SYS_kill, program, SIGKILL);
      system_call(SYS_wait4, program, address_of(&status), 0);
      break;
    }
    signalfd_siginfo ignored;
    system_call(SYS_read, signals, address_of(&ignored), sizeof ignored);
  }
  return status;
}

int keep(void* argument) {
  Keeper& keeper = *static_cast<Keeper*>(argument);
  reset_signals();
  system_call(SYS_setpgid, 0, 0);
  system_call(SYS_prctl, PR_SET_NAME, address_of(kKeeperName));
  close_others(keeper);
  keeper.id = static_cast<int>(system_call(SYS_getpid));

  // The thread that made the keeper waits for the report, so a failure may set its errno.
  const int program =
      __clone(become_program, keeper.exec_stack + Keeper::kStackBytes, CLONE_VM | CLONE_VFORK | SIGCHLD, &keeper);
  const Keeper::Report report{program, program < 0 ? EAGAIN : keeper.exec_error};
  for (const int stream : keeper.streams) system_call(SYS_close, stream);
  system_call(SYS_write, keeper.control, address_of(&report), sizeof report);
  const int status = program < 0 ? 0 : wait_for_program(keeper, program);
  if (WIFSIGNALED(status)) return WTERMSIG(status);
  return Keeper::kExited + (WEXITSTATUS(status) < Keeper::kExited ? WEXITSTATUS(status) : Keeper::kExited - 1);
}

}  // namespace

int start_keeper(Keeper& keeper, bool shares_memory) {
  return __clone(keep, keeper.stack + Keeper::kStackBytes, shares_memory ? CLONE_VM : SIGCHLD, &keeper);
}

}  // namespace kpk
