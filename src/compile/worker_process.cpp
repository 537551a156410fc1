// greeting = the compiler's identity
// request  = target:arch ptxas:list(string) kernels:list(string) threads:u32 <the PTX>
// reply    = 0:u32 <the cubin>  |  1:u32 kind:u32 <the error's message>
#include "compile/worker_process.hpp"

#include <algorithm>

#include "support/bytes.hpp"
#include "support/child_process.hpp"
#include "support/files.hpp"
#include "support/linker.hpp"
#include "support/memory.hpp"
#include "support/process.hpp"
#include "support/resources.hpp"
#include "support/thread.hpp"

namespace kpk {
namespace {

constexpr uint32_t kSucceeded = 0;
constexpr uint32_t kFailed = 1;

std::string greeting() { return "kpack worker 1, " + compiler_identity(Compiler::kNvptx); }

// A pointer, since registering a thread_local's destructor takes the dynamic linker's lock.
thread_local ThreadWorkers* own_workers = nullptr;

/// Decides, while a thread waits for its worker, that it should stop waiting.
class Watchdog {
 public:
  Watchdog(const ChildProcess& worker, CompileControl control, uint64_t ptx_bytes)
      : worker_(worker),
        control_(control),
        start_(worker.cpu_time()),
        most_cpu_time_(600 + 1e-3 * static_cast<double>(ptx_bytes)) {}

  /// Throws if it should.
  void operator()() {
    if (control_.cancelled != nullptr && *control_.cancelled) fail(ErrorKind::kCancelled, "the compile was cancelled");
    // Ticks are counted, not seconds, so that time in which the host was frozen too does not count.
    if (++ticks_ % kTicksPerLook != 0) return;
    const Seconds used = worker_.cpu_time();
    idle_looks_ = std::exchange(last_, used) == used && !worker_.is_runnable() ? idle_looks_ + 1 : 0;
    if (idle_looks_ == kMostIdleLooks)
      fail(ErrorKind::kOutOfMemory, "the compiler's process has stopped running. It was stopped, or lacks memory.");
    if (used - start_ > most_cpu_time_) {
      fail(ErrorKind::kCompile, "the compiler has not finished after ", format_duration(used - start_),
           " of CPU time. KPACK_ISOLATION=thread sets no limit.");
    }
  }

 private:
  static constexpr unsigned kTicksPerLook = 100;  // Half a second.
  static constexpr unsigned kMostIdleLooks = 20;

  const ChildProcess& worker_;
  CompileControl control_;
  Seconds start_;
  Seconds most_cpu_time_;  ///< Some hundred times what the slowest real kernels take for their size.
  Seconds last_{};
  unsigned ticks_ = 0;
  unsigned idle_looks_ = 0;
};

[[noreturn]] void fail_for_death(ChildProcess& worker) {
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

/// Returns why `path` cannot serve as a worker, or nothing once the thread has one.
std::optional<std::string> start_worker(ThreadWorkers& workers, const std::string& path, CompileControl control) {
  try {
    workers.current.emplace_back(std::vector<std::string>{path, "worker", cat(process_id())});
  } catch (const Error& error) {
    return error.what();
  }
  ChildProcess& worker = workers.current.front();
  workers.program = path;
  workers.is_low_priority = false;
  const std::optional<std::string> answer = worker.channel().receive(Watchdog(worker, control, 0));
  if (answer == greeting()) return std::nullopt;
  // Compiling in the host's own process would be the worst answer to a lack of memory.
  if (!answer && has_memory_rlimit()) fail_for_death(worker);
  const bool is_alive = answer.has_value();
  worker.end();
  if (!is_alive && worker.fatal_signal() != 0) fail_for_death(worker);
  workers.kill_current();
  return cat(path, is_alive ? " is of another version" : " does not start");
}

std::string encode_request(std::string_view text, const CompileOptions& options, unsigned threads) {
  ByteWriter out;
  out.put<Arch>(options.target);
  out.strings(options.ptxas);
  out.strings(options.kernels);
  out.put<uint32_t>(threads);
  out.raw(text);
  return out.take();
}

std::string answer_request(std::string_view request) {
  ByteWriter out;
  try {
    ByteReader in(request);
    const CompileOptions options{.target = in.get<Arch>(), .ptxas = in.strings(), .kernels = in.strings()};
    const auto threads = in.get<uint32_t>();
    const std::string cubin = compile_ptx(in.rest(), options, {threads});
    out.put<uint32_t>(kSucceeded);
    out.raw(cubin);
  } catch (const std::exception&) {
    const Error error = current_error();
    out.take();
    out.put<uint32_t>(kFailed);
    out.put<ErrorKind>(error.kind());
    out.raw(error.what());
  }
  return out.take();
}

std::string exchange(ChildProcess& worker, std::string_view text, const CompileOptions& options,
                     CompileControl control) {
  Watchdog watchdog(worker, control, text.size());
  std::optional<std::string> reply;
  if (worker.channel().send(encode_request(text, options, control.threads), std::ref(watchdog)))
    reply = worker.channel().receive(std::ref(watchdog));
  if (!reply) fail_for_death(worker);
  return std::move(*reply);
}

}  // namespace

std::string WorkerProgram::installed_path() {
  const std::string own = real_path(object_containing(&kSucceeded).value_or(LoadedObject{}).path);
  return real_path(parent_path(own) + "/../bin/kpack");
}

std::optional<std::string> WorkerProgram::compile(std::string_view text, const CompileOptions& options,
                                                  CompileControl control, const Supervision& supervision) {
  ThreadWorkers& workers = *own_workers;
  // A process's priority cannot be raised again without a privilege.
  const auto fits = [&](ChildProcess& worker) {
    return !worker.has_ended() && workers.program == path_ && (supervision.is_low_priority || !workers.is_low_priority);
  };
  if (!std::ranges::all_of(workers.current, fits)) workers.kill_current();
  workers.killed.remove_if([](ChildProcess& worker) { return worker.has_ended(); });

  std::string reply;
  try {
    if (const auto reason = workers.current.empty() ? start_worker(workers, path_, control) : std::nullopt) {
      if (is_usable_.exchange(false)) supervision.on_fallback(*reason);
      return std::nullopt;
    }
    ChildProcess& worker = workers.current.front();
    if (supervision.is_low_priority) workers.is_low_priority = set_niceness(worker.id(), kLowestPriority);
    *supervision.worker = worker.id();
    reply = exchange(worker, text, options, control);
    *supervision.worker = 0;
  } catch (...) {
    *supervision.worker = 0;
    workers.kill_current();
    throw;
  }
  ByteReader in(reply);
  if (in.get<uint32_t>() == kSucceeded) return std::string(in.rest());
  const auto kind = in.get<ErrorKind>();
  if (kind == ErrorKind::kOutOfMemory) workers.kill_current();  // The compiler may be in no state for another unit.
  fail(kind, in.rest());
}

ThreadWorkers::ThreadWorkers() { own_workers = this; }

ThreadWorkers::~ThreadWorkers() { own_workers = nullptr; }

void ThreadWorkers::kill_current() {
  for (ChildProcess& worker : current) worker.kill();
  killed.splice(killed.end(), current);
}

void ThreadWorkers::end_all() {
  kill_current();
  for (ChildProcess& worker : killed) worker.end();
  killed.clear();
}

int serve_as_worker(int parent) {
  constexpr uint64_t kLargeCompile = 256 * kMiB;
  const Channel channel = join_parent(parent);
  if (!channel.send(greeting())) return 1;
  while (const std::optional<std::string> request = channel.receive()) {
    const std::string reply = answer_request(*request);
    // The budget counts only running compiles, so an idle worker must not keep much.
    if (predict_memory(request->size(), reply.size()) > kLargeCompile) release_free_memory();
    if (!channel.send(reply)) return 1;
  }
  return 0;
}

}  // namespace kpk
