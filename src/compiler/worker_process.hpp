// Runs nvPTXCompiler in another process, where a crash or a lack of memory takes only one unit with it, and where a
// compile can be stopped at once. The program is `kpack worker`.
#pragma once

#include <list>
#include <optional>

#include "base/log.hpp"
#include "compiler/compiler.hpp"
#include "compiler/own_program.hpp"
#include "compiler/supervision.hpp"
#include "os/child_process.hpp"

namespace kpk {

/// The tool's mark, as own_program.hpp says.
#define KPK_WORKER_MARK "kpack worker 7"

/// The program that the worker processes of one loader run. Thread-safe.
class WorkerProgram {
 public:
  /// An empty path is for compiling on threads.
  explicit WorkerProgram(std::string path = {}, Log log = {})
      : path_(std::move(path)), log_(std::move(log)), is_usable_(!path_.empty()) {}

  /// Where the install has `kpack`. Beside a program that has linked kpack statically, anything may lie there.
  static std::string installed_path();

  const std::string& path() const { return path_; }
  bool is_usable() const { return is_usable_; }

  /// From now on, threads compile.
  void give_up(const std::string& reason);
  /// The system has had no descriptor or process to spare. A thread takes this unit, and the next tries again.
  void note_shortage(const std::string& reason);
  /// The process has ended before it was ready, which a shortage may have caused too. The program is given up if that
  /// goes on for long.
  void note_failed_start(const std::string& reason);
  void note_start() { failing_since_ = Clock::time_point::max(); }

 private:
  const std::string path_;
  const Log log_;
  std::atomic<bool> is_usable_;
  std::atomic<bool> has_told_of_shortage_ = false;
  std::atomic<Clock::time_point> failing_since_ = Clock::time_point::max();
};

/// One process, which is started at the first compile and again after any fault. It belongs to one thread.
class WorkerProcess {
 public:
  /// As Compiler::compile(). Also throws if the process crashes, is killed or hangs. Empty if `program` cannot be
  /// started.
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

/// The worker's main(): compiles what the host sends until that closes the socket. `mark` is KPK_WORKER_MARK as
/// it lies in its section.
int serve_as_worker(const char* mark, const Compiler& for_source);

}  // namespace kpk
