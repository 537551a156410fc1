#include "os/child_process.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "os/close_on_fork.hpp"
#include "os/linux/descriptor.hpp"
#include "os/linux/environment.hpp"
#include "os/linux/keeper.hpp"
#include "os/linux/proc.hpp"
#include "os/linux/quiet_write.hpp"
#include "os/process.hpp"
#include "os/thread.hpp"

namespace kpk {
namespace {

constexpr int kTickMilliseconds = 5;

std::vector<std::string> child_environment(ChildProcess::Role role) {
  std::vector<std::string> entries = *current_environment();
  if (role == ChildProcess::Role::kCommand) return entries;
  std::erase_if(entries, [](const std::string& entry) {
    return entry.starts_with("LD_PRELOAD=") || entry.starts_with("LD_AUDIT=");
  });
  return entries;
}

/// The size of this process's table of descriptors.
int descriptor_limit() {
  constexpr uint64_t kUsualLimit = 1024;
  return static_cast<int>(number_after(read_if_present("/proc/self/status"), "FDSize:").value_or(kUsualLimit));
}

/// Valgrind ends a program that makes a process as a keeper is made.
bool is_under_valgrind() { return contains(environment_variable("LD_PRELOAD").value_or(""), "vgpreload"); }

void wait_for(int socket, short events, const Channel::Wait& wait) {
  pollfd watched{.fd = socket, .events = events};
  const auto block = [&] { poll(&watched, 1, wait ? kTickMilliseconds : -1); };
  wait ? wait(block) : block();
}

}  // namespace

bool Channel::write_all(std::string_view bytes, const Wait& wait) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN && errno != EINTR) return false;
    count < 0 ? wait_for(socket_, POLLOUT, wait) : bytes.remove_prefix(static_cast<size_t>(count));
  }
  return true;
}

bool Channel::read_exactly(char* bytes, size_t size, const Wait& wait) const {
  for (size_t filled = 0; filled < size;) {
    const ssize_t count = recv(socket_, bytes + filled, size - filled, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return false;
    if (count < 0) wait_for(socket_, POLLIN, wait);
    if (count > 0) filled += static_cast<size_t>(count);
  }
  return true;
}

MemoryFile::MemoryFile(std::string_view contents) {
  // Its number lies above those that a child's files get, so that setting up one of them cannot overwrite it.
  const Descriptor made(memfd_create("kpack", MFD_CLOEXEC));
  while (made.get() >= 0 && !contents.empty()) {
    const ssize_t count =
        write_quietly([&] { return TEMP_FAILURE_RETRY(write(made.get(), contents.data(), contents.size())); });
    if (count < 0) fail_errno("write", "a file in memory");
    contents.remove_prefix(static_cast<size_t>(count));
  }
  descriptor_ = made.get() < 0 ? -1 : fcntl(made.get(), F_DUPFD_CLOEXEC, Keeper::kMostStreams);
  if (descriptor_ < 0) fail_errno("create", "a file in memory");
}

MemoryFile::~MemoryFile() { close(descriptor_); }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is not on Windows.
std::string MemoryFile::name_in_child(int number) const { return cat("/proc/self/fd/", number); }

std::string MemoryFile::read() const { return read_file(cat("/proc/self/fd/", descriptor_), limits::kImageBytes); }

/// The two ends are closed across exec.
struct SocketPair {
  explicit SocketPair(std::string_view program) : SocketPair(make_ends(program)) {}

  Descriptor own;
  Descriptor theirs;

 private:
  explicit SocketPair(std::array<int, 2> ends) : own(ends[0]), theirs(ends[1]) {}

  static std::array<int, 2> make_ends(std::string_view program) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("run", program);
    return ends;
  }
};

struct ChildProcess::System {
  explicit System(std::string_view program) : channel(program), control(program) {}

  const std::string privileges = process_privileges();
  SocketPair channel;
  SocketPair control;
  CloseOnFork channel_mark{channel.own.get()};
  CloseOnFork control_mark{control.own.get()};
  Keeper keeper;
  bool is_offered = false;  ///< Whether its oom_score_adj has been raised.
};

ChildProcess::ChildProcess(const std::vector<std::string>& command, const std::vector<const MemoryFile*>& files,
                           Role role)
    : system_(std::make_unique<System>(command.at(0))), socket_(system_->channel.own.get()) {
  const std::vector<std::string> environment = child_environment(role);
  const std::vector<char*> arguments = argument_vector(command);
  const std::vector<char*> variables = argument_vector(environment);
  const Descriptor nowhere("/dev/null", O_RDWR);
  if (std::min({nowhere.get(), socket_, system_->control.own.get()}) < 0) fail_errno("run", command[0]);
  Keeper& keeper = system_->keeper;
  keeper.arguments = arguments.data();
  keeper.variables = variables.data();
  keeper.streams[STDIN_FILENO] = role == Role::kHelper ? system_->channel.theirs.get() : nowhere.get();
  keeper.streams[STDOUT_FILENO] = keeper.streams[STDERR_FILENO] = nowhere.get();
  for (size_t i = 0; i < files.size(); ++i) keeper.streams[i + 1] = files[i]->descriptor();
  keeper.descriptor_limit = descriptor_limit();
  keeper.control = system_->control.theirs.get();
  keeper.host = process_id();
  {
    const ScopedBlockedSignals blocked;
    handle_ = start_keeper(keeper, !is_under_valgrind());
    if (handle_ < 0 && errno == EINVAL) handle_ = start_keeper(keeper, false);  // As under qemu-user.
    if (handle_ < 0) fail_errno("run", command[0]);
  }
  system_->channel.theirs.close();
  system_->control.theirs.close();

  Keeper::Report report{.error = ECHILD};
  TEMP_FAILURE_RETRY(recv(system_->control.own.get(), &report, sizeof report, MSG_WAITALL));
  id_ = report.program;
  if (report.error == 0) return;
  end();
  errno = report.error;
  fail_errno("run", command[0]);
}

ChildProcess::~ChildProcess() { end(); }

bool ChildProcess::reap(bool waits) {
  if (has_ended_) return true;
  int status = 0;
  const auto found = TEMP_FAILURE_RETRY(waitpid(handle_, &status, __WALL | (waits ? 0 : WNOHANG)));
  if (found == handle_) {
    const int outcome = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    if (outcome >= Keeper::kExited) {
      exit_status_ = outcome - Keeper::kExited;
    } else {
      fatal_signal_ = outcome;
    }
  }
  return has_ended_ = found != 0;  // It fails if the host has reaped the keeper, as a debugger may.
}

// The keeper does the killing, which the host may have lost the right to.
void ChildProcess::kill() { shutdown(system_->control.own.get(), SHUT_WR); }

// The keeper does this too, since only it knows whether the ID is still the program's.
void ChildProcess::set_paused(bool is_paused) const {
  const auto signal = static_cast<char>(is_paused ? SIGSTOP : SIGCONT);
  send(system_->control.own.get(), &signal, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool ChildProcess::has_former_privileges() const { return system_->privileges != process_privileges(); }

void ChildProcess::offer_to_oom_killer() const {
  if (system_->is_offered) return;
  // Until its exec is complete it shares the host's memory, and the kernel would give the host the same score.
  const std::string name = read_if_present(cat("/proc/", id_, "/comm"));
  if (name.empty() || trim(name) == kKeeperName) return;
  system_->is_offered = true;
  constexpr std::string_view kHighest = "1000";
  const Descriptor score(cat("/proc/", id_, "/oom_score_adj"), O_WRONLY);
  [[maybe_unused]] const ssize_t written = write(score.get(), kHighest.data(), kHighest.size());
}

Seconds ChildProcess::cpu_time() const {
  clockid_t clock = 0;
  return clock_getcpuclockid(id_, &clock) == 0 ? read_clock(clock) : Seconds();
}

bool ChildProcess::is_runnable() const {
  const std::vector<std::string> fields = process_fields(id_);
  return !fields.empty() && fields[0] == "R";
}

Channel channel_to_parent() { return Channel(STDIN_FILENO); }

}  // namespace kpk
