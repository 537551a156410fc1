// The one way in which kpack starts another process: a helper that it exchanges messages with, or a user's program.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/quantity.hpp"

namespace kpk {

/// One end of a socket or pipe that carries whole messages. Here and below, an int holds a descriptor or a Windows
/// handle, of which only 32 bits count.
class Channel {
 public:
  /// Called whenever a call cannot go on. It must call `block`, which returns within a few milliseconds. It may throw,
  /// and the channel is then of no more use.
  using Wait = std::function<void(const std::function<void()>& block)>;

  explicit Channel(int socket) : socket_(socket) {}

  /// False if the other end has gone. With no `wait` these simply block.
  bool send(std::string_view message, const Wait& wait = {}) const;
  /// Empty if the other end has gone.
  std::optional<std::string> receive(const Wait& wait = {}) const;

 private:
  bool write_all(std::string_view bytes, const Wait& wait) const;
  bool read_exactly(char* bytes, size_t size, const Wait& wait) const;

  int socket_;
};

/// A private file to hand to a child, which is in memory where the system allows. Every function throws on failure.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {});
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int descriptor() const { return descriptor_; }
  /// What a child that has been given it as its file `number`, counted from 1, can open it by.
  std::string name_in_child(int number) const;
  std::string read() const;

 private:
  std::string name_;  ///< Empty where it needs none.
  int descriptor_;
};

/// The host's wait() does not return it, and its end raises no signal there. It has a process group of its own, so a
/// terminal's Ctrl-C reaches only the host. It ends with the host, even by SIGKILL. Not thread-safe.
class ChildProcess {
 public:
  enum class Role {
    kHelper,   ///< Its standard input is the channel, and its environment lacks LD_PRELOAD and LD_AUDIT.
    kCommand,  ///< It has no input, and runs in the host's folder with the whole environment.
  };

  /// `command` starts with a path. The child gets the calling thread's environment, and up to four `files` as its
  /// descriptors from 1 on. Without them it has no output. Throws if it cannot be started.
  explicit ChildProcess(const std::vector<std::string>& command, const std::vector<const MemoryFile*>& files = {},
                        Role role = Role::kHelper);
  /// Kills it.
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  int id() const { return id_; }
  Channel channel() const { return Channel(socket_); }

  void kill();
  /// Stops it, or lets it go on. On Windows this does nothing.
  void set_paused(bool is_paused) const;
  /// Whether it has ended and left no zombie.
  bool has_ended();
  /// Kills it and waits for its end.
  void end();
  /// Waits for its end. Returns its exit status, or 128 plus the signal. On Linux no exit status is above 127.
  int wait();
  /// The signal, or on Windows the exception, that has ended it. 0 if it has exited or still runs.
  int fatal_signal() const { return fatal_signal_; }

  /// Whether the host has changed its user or its groups since it started this process.
  bool has_former_privileges() const;
  /// Has the system kill it before any other process when memory runs out. That may take a later call.
  void offer_to_oom_killer() const;

  Seconds cpu_time() const;
  /// Whether it is known to be running or to wait only for a CPU. That cannot be read with no free descriptor.
  bool is_runnable() const;

 private:
  bool reap(bool waits);

  struct System;
  std::unique_ptr<System> system_;
  int id_ = 0;
  int handle_ = -1;  ///< What is waited for: on Linux, its keeper.
  int socket_ = -1;
  int fatal_signal_ = 0;
  int exit_status_ = 0;
  bool has_ended_ = false;
};

struct ProcessResult {
  int status = 0;      ///< As ChildProcess::wait() gives it.
  std::string output;  ///< Standard output and standard error together.
};

/// Runs `command`, looked up on PATH, to its end. Throws if it cannot be started.
ProcessResult run_process(std::vector<std::string> command);

/// For a ChildProcess's own program.
Channel channel_to_parent();

}  // namespace kpk
