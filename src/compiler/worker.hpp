#pragma once

#include <array>
#include <memory>

#include "compiler/worker_process.hpp"
#include "compiler/worker_thread.hpp"

namespace kpk {

/// Where one thread has its compiles run: in a process if it can, or else on a thread. It has one of each for low and
/// one for normal priority, since raising a priority again takes a privilege. All are started at their first use.
class Worker {
 public:
  std::string compile(const Compiler& compiler, WorkerProgram& program, const CompileInput& input,
                      const Supervision& supervision = {});

  /// For a thread that has a single compile to make, outside any executor. Afterwards no worker is left.
  static std::string compile_once(const Compiler& compiler, WorkerProgram& program, const CompileInput& input);

  /// An ending thread runs the compiler's clean-up, which takes the compiler's locks, so the process must not fork.
  void end_threads();
  /// Waits for them.
  void end_processes();
  /// For after the host has changed its user or its groups. It does not wait.
  void kill_those_with_former_privileges();

  /// Whether any Worker's compiler is running inside this process.
  static bool is_any_compiling_in_host() { return compiles_in_host_ > 0; }

  /// Of its threads, present and past. Any thread may ask.
  Seconds cpu_time() const;

 private:
  std::string try_compile(const Compiler& compiler, WorkerProgram& program, const CompileInput& input,
                          const Supervision& supervision);
  std::string compile_in_host(const Compiler& compiler, const CompileInput& input, const Supervision& supervision);
  WorkerThread* thread_for(bool is_low_priority);

  static inline std::atomic<unsigned> compiles_in_host_ = 0;
  std::array<WorkerProcess, 2> processes_;
  mutable Mutex mutex_;
  std::array<std::unique_ptr<WorkerThread>, 2> threads_ KPK_GUARDED_BY(mutex_);
  Seconds past_cpu_time_ KPK_GUARDED_BY(mutex_){};
};

}  // namespace kpk
