// Runs nvPTXCompiler in another process, where a crash or a lack of memory takes only one unit with it, and where a
// compile can be stopped at once. The program is `kpack worker`.
#pragma once

#include <list>
#include <optional>

#include "base/log.hpp"
#include "compiler/compiler.hpp"
#include "compiler/supervision.hpp"
#include "os/child_process.hpp"

namespace kpk {

/// The program that the worker processes of one loader run. Thread-safe.
class WorkerProgram {
 public:
  /// An empty path is for compiling on threads.
  explicit WorkerProgram(std::string path = {}, Log log = {})
      : path_(std::move(path)), log_(std::move(log)), is_usable_(!path_.empty()) {}

  /// The `kpack` that is installed beside this library, or that is this program.
  static std::string installed_path();

  const std::string& path() const { return path_; }
  bool is_usable() const { return is_usable_; }
  /// From now on, threads compile.
  void give_up(const std::string& reason);

 private:
  const std::string path_;
  const Log log_;
  std::atomic<bool> is_usable_;
};

/// One process, which is started at the first compile and again after any fault. It belongs to one thread.
class WorkerProcess {
 public:
  /// As Compiler::compile(). Also throws if the process crashes, is killed or hangs. Empty if `program` cannot be
  /// started, and is given up.
  std::optional<std::string> compile(const Compiler& compiler, WorkerProgram& program, const CompileInput& input,
                                     const Supervision& supervision);

  /// Kills the process and waits for its end.
  void end();
  void kill_if_privileges_changed();

 private:
  bool start(WorkerProgram& program, const CompileInput& input, const Supervision& supervision);
  void kill();

  std::list<ChildProcess> current_;  ///< One or none.
  std::string path_;
  std::list<ChildProcess> killed_;  ///< A starved process may take long to die, so no compile waits for these.
};

/// The worker's main(): compiles what the host sends until that closes the socket.
int serve_as_worker();

}  // namespace kpk
