#include "compiler/watchdog.hpp"

#include <utility>

#include "base/error.hpp"
#include "os/process.hpp"
#include "os/resources.hpp"

namespace kpk {
namespace {

constexpr unsigned kTicksPerLook = 100;  // Half a second.
constexpr unsigned kMostIdleLooks = 20;

}  // namespace

Watchdog::Watchdog(const ChildProcess& worker, const CompileInput& input, const Supervision& supervision)
    : worker_(worker),
      cancelled_(input.cancelled),
      supervision_(supervision),
      start_(worker.cpu_time()),
      most_cpu_time_(600 + 1e-3 * static_cast<double>(input.text.size())) {}

void Watchdog::operator()(const std::function<void()>& block) {
  if (cancelled_ != nullptr && *cancelled_) fail(ErrorKind::kCancelled, "the compile was cancelled");
  if (worker_.has_former_privileges()) fail(ErrorKind::kCancelled, "the program has changed its user meanwhile");
  worker_.offer_to_oom_killer();
  supervision_.on_tick();
  set_paused(supervision_.must_pause());
  // Ticks are counted, not seconds, so that time in which the host was frozen too does not count.
  if (!is_paused_ && ++ticks_ % kTicksPerLook == 0) look();
  supervision_.allow_fork(block);
}

void Watchdog::set_paused(bool is_paused) {
  if (std::exchange(is_paused_, is_paused) != is_paused) worker_.set_paused(is_paused);
}

void Watchdog::look() {
  const Seconds used = worker_.cpu_time();
  idle_looks_ = std::exchange(last_, used) == used && !worker_.is_runnable() ? idle_looks_ + 1 : 0;
  if (idle_looks_ == kMostIdleLooks)
    fail(ErrorKind::kOutOfMemory, "the compiler's process has stopped running. It was stopped, or lacks memory.");
  if (used - start_ > most_cpu_time_) {
    fail(ErrorKind::kCompile, "the compiler has not finished after ", format_duration(used - start_),
         " of CPU time. KPACK_ISOLATION=thread sets no limit.");
  }
}

void fail_for_death(ChildProcess& worker) {
  worker.end();
  const std::string signal = signal_name(worker.fatal_signal());
  // The kernel kills a process when memory runs out, and the compiler crashes when an allocation fails.
  if (signal == "SIGKILL" || has_memory_rlimit()) {
    fail(ErrorKind::kOutOfMemory, "the compiler's process died (", signal,
         "), probably for lack of memory. Lower KPACK_COMPILE_MEMORY or KPACK_JOBS, or raise the limit.");
  }
  // Without its status, a crash cannot be told from a kill, and another attempt may succeed.
  fail(worker.fatal_signal() == 0 ? ErrorKind::kOutOfMemory : ErrorKind::kCompile, "the compiler crashed (", signal,
       "). Add SASS for this GPU, or try KPACK_COMPILER=driver.");
}

}  // namespace kpk
