#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <ctime>

namespace kpk {

/// Returns `write()`, which makes one system call that writes. Where that would raise SIGPIPE or SIGXFSZ, and so kill
/// the host program, it only fails.
template <class Write>
auto write_quietly(const Write& write) {
  sigset_t signals;
  sigset_t saved;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, &saved);
  sigset_t pending;
  sigpending(&pending);

  const auto result = write();
  const int code = errno;
  const int raised = code == EPIPE ? SIGPIPE : SIGXFSZ;
  if (result < 0 && (code == EPIPE || code == EFBIG) && sigismember(&pending, raised) == 0) {
    const timespec at_once{};
    sigemptyset(&signals);
    sigaddset(&signals, raised);
    sigtimedwait(&signals, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  errno = code;
  return result;
}

}  // namespace kpk
