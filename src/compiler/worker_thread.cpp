#include "compiler/worker_thread.hpp"

#include <utility>

#include "base/error.hpp"
#include "os/memory.hpp"

namespace kpk {

WorkerThread::~WorkerThread() {
  const Lock lock(mutex_);
  is_ending_ = true;
  changed_.notify_all();
}

void WorkerThread::serve() {
  Lock lock(mutex_);
  while (changed_.wait(mutex_, [&]() KPK_REQUIRES(mutex_) { return work_ != nullptr || is_ending_; }) && !is_ending_) {
    const std::function<void()>& work = *work_;
    lock.unlock();
    work();
    lock.lock();
    work_ = nullptr;
    changed_.notify_all();
  }
  lock.unlock();
  release_thread_memory(peak_bytes_);
}

std::string WorkerThread::compile(const Compiler& compiler, const CompileInput& input, const Supervision& supervision) {
  constexpr std::chrono::milliseconds kTick{50};
  std::string cubin;
  std::exception_ptr failure;
  const std::function<void()> work = [&] {
    if (supervision.is_low_priority) set_niceness(thread_id(), kLowestPriority);
    supervision.announce(thread_id());
    try {
      cubin = compiler.compile(input);
    } catch (...) {
      failure = std::current_exception();
    }
    supervision.announce(0);
    peak_bytes_ = std::max(peak_bytes_, supervision.peak_bytes);
    if (peak_bytes_ > supervision.bytes_to_keep) release_thread_memory(std::exchange(peak_bytes_, 0));
  };
  Lock lock(mutex_);
  work_ = &work;
  changed_.notify_all();
  while (!changed_.wait(mutex_, [&]() KPK_REQUIRES(mutex_) { return work_ == nullptr; }, Clock::now() + kTick)) {
    lock.unlock();
    try {
      supervision.on_tick();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the compile still uses this function's locals.
    }
    lock.lock();
  }
  if (failure) std::rethrow_exception(failure);
  return cubin;
}

}  // namespace kpk
