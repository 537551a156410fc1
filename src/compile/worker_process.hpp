// Runs nvPTXCompiler in another process, where a crash or a lack of memory takes only one unit with it, and where a
// compile can be stopped at once. The worker is `kpack worker`. Each of the Pool's threads has at most one.
#pragma once

#include <functional>
#include <list>
#include <optional>

#include "compile/compiler.hpp"
#include "support/child_process.hpp"

namespace kpk {

/// The program that the worker processes of one loader run. Thread-safe.
class WorkerProgram {
 public:
  /// Empty for compiling on threads.
  explicit WorkerProgram(std::string path) : path_(std::move(path)), is_usable_(!path_.empty()) {}

  /// The `kpack` that is installed beside this library, or that is this program.
  static std::string installed_path();

  bool is_usable() const { return is_usable_; }

  struct Supervision {
    bool is_low_priority = false;
    /// Set to the worker's process ID for as long as it has this compile.
    std::atomic<int>* worker = nullptr;
    /// Told why, if no worker can be started.
    std::function<void(const std::string&)> on_fallback;
  };
  /// As compile_ptx(), in the calling thread's worker, which is started if need be. Also throws if the worker crashes,
  /// is killed or hangs. Empty if there is no worker to be had, and is_usable() is false from then on.
  std::optional<std::string> compile(std::string_view text, const CompileOptions& options, CompileControl control,
                                     const Supervision& supervision);

 private:
  const std::string path_;
  std::atomic<bool> is_usable_;
};

/// The processes of the thread that makes this object, which WorkerProgram::compile() needs. Destruction kills them and
/// does not wait.
struct ThreadWorkers {
  ThreadWorkers();
  ~ThreadWorkers();
  ThreadWorkers(const ThreadWorkers&) = delete;
  ThreadWorkers& operator=(const ThreadWorkers&) = delete;

  bool empty() const { return current.empty() && killed.empty(); }
  void kill_current();
  /// Kills and reaps them.
  void end_all();

  std::list<ChildProcess> current;  ///< One or none.
  std::string program;
  bool is_low_priority = false;
  std::list<ChildProcess> killed;  ///< A starved process may take long to die, so no task waits for these.
};

/// The worker's main(): compiles what `parent` sends until it goes.
int serve_as_worker(int parent);

}  // namespace kpk
