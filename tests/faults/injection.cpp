#include "faults/injection.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include "os/linux/keeper.hpp"

namespace {

std::atomic<const kpk::test::Injection*> current = nullptr;
thread_local pid_t last_spawned = 0;
thread_local bool waits_in_vain = false;

bool is_to_fail(std::string_view function) {
  const kpk::test::Injection* const injection = current;
  const int code = injection != nullptr ? injection->fail_file_call(function) : 0;
  if (code != 0) errno = code;
  return code != 0;
}

bool is_alive(pid_t process) { return process != 0 && kill(process, 0) == 0; }

}  // namespace

void kpk::test::inject(const Injection* injection) { current = injection; }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
#define WRAP(name, Result, failure, parameters, arguments) \
  extern "C" Result __real_##name parameters;              \
  extern "C" Result __wrap_##name parameters { return is_to_fail(#name) ? failure : __real_##name arguments; }
WRAP(open, int, -1, (const char* path, int flags, mode_t mode), (path, flags, mode))
WRAP(read, ssize_t, -1, (int fd, void* bytes, size_t size), (fd, bytes, size))
WRAP(pread, ssize_t, -1, (int fd, void* bytes, size_t size, off_t at), (fd, bytes, size, at))
WRAP(write, ssize_t, -1, (int fd, const void* bytes, size_t size), (fd, bytes, size))
WRAP(pwrite, ssize_t, -1, (int fd, const void* bytes, size_t size, off_t at), (fd, bytes, size, at))
WRAP(ftruncate, int, -1, (int fd, off_t size), (fd, size))
WRAP(fcntl, int, -1, (int fd, int command, void* argument), (fd, command, argument))
WRAP(stat, int, -1, (const char* path, struct stat* status), (path, status))
WRAP(fstat, int, -1, (int fd, struct stat* status), (fd, status))
WRAP(mkdir, int, -1, (const char* path, mode_t mode), (path, mode))
WRAP(rename, int, -1, (const char* from, const char* to), (from, to))
WRAP(unlink, int, -1, (const char* path), (path))
WRAP(fchmod, int, -1, (int fd, mode_t mode), (fd, mode))
WRAP(chmod, int, -1, (const char* path, mode_t mode), (path, mode))
WRAP(futimens, int, -1, (int fd, const timespec* times), (fd, times))
WRAP(utimensat, int, -1, (int folder, const char* path, const timespec* times, int flags), (folder, path, times, flags))
WRAP(opendir, DIR*, nullptr, (const char* path), (path))
WRAP(readdir, dirent*, nullptr, (DIR * folder), (folder))

extern "C" int __real_close(int fd);
extern "C" int __wrap_close(int fd) { return __real_close(fd) != 0 || is_to_fail("close") ? -1 : 0; }

extern "C" decltype(pthread_create) __real_pthread_create;
extern "C" int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                                     void* argument) {
  const kpk::test::Injection* const injection = current;
  return injection != nullptr && injection->refuse_thread() ? EAGAIN
                                                            : __real_pthread_create(thread, attributes, body, argument);
}

/// A keeper reports the program that it has started, and nothing else is read with MSG_WAITALL.
extern "C" ssize_t __real_recv(int socket, void* bytes, size_t size, int flags);
extern "C" ssize_t __wrap_recv(int socket, void* bytes, size_t size, int flags) {
  const ssize_t count = __real_recv(socket, bytes, size, flags);
  if ((flags & MSG_WAITALL) != 0 && count == sizeof(kpk::Keeper::Report)) {
    last_spawned = static_cast<const kpk::Keeper::Report*>(bytes)->program;
    waits_in_vain = false;
  }
  return count;
}

/// A request starts with its size.
extern "C" ssize_t __real_send(int socket, const void* bytes, size_t size, int flags);
extern "C" ssize_t __wrap_send(int socket, const void* bytes, size_t size, int flags) {
  const kpk::test::Injection* const injection = current;
  if (injection != nullptr && size == sizeof(uint64_t) && !waits_in_vain && is_alive(last_spawned))
    waits_in_vain = injection->harm_worker(last_spawned);
  return __real_send(socket, bytes, size, flags);
}

extern "C" int __real_poll(pollfd* watched, nfds_t count, int milliseconds);
extern "C" int __wrap_poll(pollfd* watched, nfds_t count, int milliseconds) {
  return __real_poll(watched, count, waits_in_vain ? 0 : milliseconds);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
