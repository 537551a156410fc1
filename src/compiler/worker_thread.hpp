#pragma once

#include "compiler/compiler.hpp"
#include "compiler/supervision.hpp"
#include "os/event.hpp"
#include "os/thread.hpp"

namespace kpk {

/// A thread that runs a compiler and nothing else. It takes none of the scheduler's locks and starts none of its
/// threads, so its priority can be lowered without slowing anything but the compile. For use by one thread.
class WorkerThread {
 public:
  /// Throws if the system refuses another thread.
  WorkerThread() : thread_("kpack-compile", [this] { serve(); }) {}
  ~WorkerThread();
  WorkerThread(const WorkerThread&) = delete;
  WorkerThread& operator=(const WorkerThread&) = delete;

  std::string compile(const Compiler& compiler, const CompileInput& input, const Supervision& supervision);

  Seconds cpu_time() const { return thread_.cpu_time(); }

 private:
  void serve();

  Mutex mutex_;
  Event changed_;
  const std::function<void()>* work_ KPK_GUARDED_BY(mutex_) = nullptr;
  bool is_ending_ KPK_GUARDED_BY(mutex_) = false;
  uint64_t peak_bytes_ = 0;  ///< Since its heap was last given back. Only the thread itself uses it.
  Thread thread_;
};

}  // namespace kpk
