// The handler does the removing itself, so the interrupted thread adds no file meanwhile. It makes only system calls.
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

#include "os/file_tree.hpp"

namespace kpk {
namespace {

constexpr std::array kInterrupts{SIGINT, SIGTERM, SIGHUP};
std::atomic<const char*> folder_to_remove = nullptr;

void remove_below(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0) return;
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return;
  fchmod(folder, S_IRWXU);
  alignas(dirent64) std::array<char, 2048> entries{};
  for (ssize_t size = 0; (size = syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      if (std::strcmp(entry->d_name, ".") != 0 && std::strcmp(entry->d_name, "..") != 0)
        remove_below(folder, entry->d_name);
      at += entry->d_reclen;
    }
  }
  close(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

void on_interrupt(int signal) {
  if (const char* const folder = folder_to_remove) remove_below(AT_FDCWD, folder);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

RemovedOnInterrupt::RemovedOnInterrupt(std::string folder) : folder_(std::move(folder)) {
  folder_to_remove = folder_.c_str();
  for (const int signal : kInterrupts) {
    if (std::signal(signal, on_interrupt) == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
}

RemovedOnInterrupt::~RemovedOnInterrupt() { folder_to_remove = nullptr; }

}  // namespace kpk
