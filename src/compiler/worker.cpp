#include "compiler/worker.hpp"

#include "base/error.hpp"
#include "os/fork_gate.hpp"
#include "os/process.hpp"

namespace kpk {

std::string Worker::compile(const Compiler& compiler, WorkerProgram& program, const CompileInput& input,
                            const Supervision& supervision) {
  // A process that has privileges which the host has since given up is killed, and another takes its place.
  for (;;) {
    const std::string privileges = process_privileges();
    kill_those_with_former_privileges();
    try {
      return try_compile(compiler, program, input, supervision);
    } catch (const Error&) {
      if (process_privileges() == privileges) throw;
    }
  }
}

std::string Worker::try_compile(const Compiler& compiler, WorkerProgram& program, const CompileInput& input,
                                const Supervision& supervision) {
  const CompilerFacts::Place place = compiler.facts().place;
  if (place == CompilerFacts::Place::kProgram) return compiler.compile_watched(input, supervision);
  if (place != CompilerFacts::Place::kHost && program.is_usable()) {
    std::optional<std::string> cubin =
        processes_[supervision.is_low_priority].compile(compiler, program, input, supervision);
    if (cubin) return std::move(*cubin);
  }
  if (place == CompilerFacts::Place::kWorker) return compiler.compile(input);  // It says why it cannot.
  supervision.before_compile_in_host();
  return compile_in_host(compiler, input, supervision);
}

std::string Worker::compile_in_host(const Compiler& compiler, const CompileInput& input,
                                    const Supervision& supervision) {
  struct Counted {
    Counted() { ++compiles_in_host_; }
    ~Counted() { --compiles_in_host_; }
  } const counted;
  // The supervision may wait for a server meanwhile, but the compiler does not survive a fork.
  const ScopedForkGate closed(nullptr);
  WorkerThread* const thread = thread_for(supervision.is_low_priority);
  return thread != nullptr ? thread->compile(compiler, input, supervision) : compiler.compile(input);
}

void Worker::kill_those_with_former_privileges() {
  for (WorkerProcess& process : processes_) process.kill_if_privileges_changed();
}

std::string Worker::compile_once(const Compiler& compiler, WorkerProgram& program, const CompileInput& input) {
  Worker worker;
  std::string cubin = worker.compile(compiler, program, input);
  worker.end_processes();
  return cubin;
}

/// Null if the system refuses another thread.
WorkerThread* Worker::thread_for(bool is_low_priority) {
  const Lock lock(mutex_);
  std::unique_ptr<WorkerThread>& thread = threads_[is_low_priority];
  try {
    if (!thread) thread = std::make_unique<WorkerThread>();
  } catch (const Error&) {
    return nullptr;
  }
  return thread.get();
}

void Worker::end_threads() {
  std::array<std::unique_ptr<WorkerThread>, 2> ending;  // They are joined once the lock is free.
  const Lock lock(mutex_);
  ending.swap(threads_);
  for (const auto& thread : ending) past_cpu_time_ += thread ? thread->cpu_time() : Seconds();
}

void Worker::end_processes() {
  for (WorkerProcess& process : processes_) process.end();
}

Seconds Worker::cpu_time() const {
  const Lock lock(mutex_);
  Seconds sum = past_cpu_time_;
  for (const auto& thread : threads_) sum += thread ? thread->cpu_time() : Seconds();
  return sum;
}

}  // namespace kpk
