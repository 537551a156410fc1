// greeting = the compiler's identity
// request  = is_source:u8 linker:string target:arch ptxas:list(string) kernels:list(string) threads:u32 <the PTX>
//            where `linker` is the path of nvJitLink for a device link, and else empty
// reply    = 0:u32 <the cubin>  |  1 or 2:u32 kind:u32 <the error's message>
#include "compiler/worker_process.hpp"

#include <algorithm>

#include "base/bytes.hpp"
#include "compiler/linker.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "compiler/watchdog.hpp"
#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/install.hpp"
#include "os/memory.hpp"
#include "os/resources.hpp"
#include "os/thread.hpp"

namespace kpk {
namespace {

constexpr uint32_t kSucceeded = 0;
constexpr uint32_t kFailed = 1;
constexpr uint32_t kRefused = 2;

std::string greeting(std::string_view mark = KPK_WORKER_MARK) { return cat(mark, ", ", nvptx_compiler().identity()); }

std::string encode_request(const Compiler& compiler, const CompileInput& input) {
  ByteWriter out;
  out.put<uint8_t>(compiler.facts().takes_source ? 1 : 0);
  out.string(compiler.facts().path);
  out.put<Arch>(input.options.target);
  out.strings(input.options.ptxas);
  out.strings(input.options.kernels);
  out.put<uint32_t>(input.threads);
  out.raw(input.text);
  return out.take();
}

std::string answer_request(std::string_view request, const Compiler& for_source) {
  ByteWriter out;
  try {
    ByteReader in(request);
    const bool is_source = in.get<uint8_t>() != 0;
    const JitLinker linker("", 0, std::string(in.string()));
    const Compiler& for_ptx = linker.is_installed() ? linker : nvptx_compiler();
    const Compiler& compiler = is_source ? for_source : for_ptx;
    const CompileOptions options{.target = in.get<Arch>(), .ptxas = in.strings(), .kernels = in.strings()};
    const auto threads = in.get<uint32_t>();
    compiler.prepare(options.target, -1);
    const std::string cubin = compiler.compile({in.rest(), options, threads});
    out.put<uint32_t>(kSucceeded);
    out.raw(cubin);
  } catch (const std::exception&) {
    const Error error = current_error();
    out.take();
    out.put<uint32_t>(error.blames_image() ? kRefused : kFailed);
    out.put<ErrorKind>(error.kind());
    out.raw(error.what());
  }
  return out.take();
}

std::string exchange(ChildProcess& worker, const Compiler& compiler, const CompileInput& input,
                     const Supervision& supervision) {
  Watchdog watchdog(worker, input, supervision);
  std::optional<std::string> reply;
  if (worker.channel().send(encode_request(compiler, input), std::ref(watchdog)))
    reply = worker.channel().receive(std::ref(watchdog));
  if (!reply) fail_for_death(worker);
  return std::move(*reply);
}

}  // namespace

std::string WorkerProgram::installed_path() { return real_path(installed_file("bin", cat("kpack", kProgramSuffix))); }

void WorkerProgram::give_up(const std::string& reason) {
  if (is_usable_.exchange(false)) log_.info("compiling on threads, since there is no worker process: ", reason);
}

void WorkerProgram::note_shortage(const std::string& reason) {
  if (!has_told_of_shortage_.exchange(true)) log_.info("compiling on a thread for now: ", reason);
}

void WorkerProgram::note_failed_start(const std::string& reason) {
  constexpr std::chrono::seconds kPatience{10};
  Clock::time_point since = Clock::time_point::max();
  if (failing_since_.compare_exchange_strong(since, Clock::now())) {
    log_.info("compiling on threads until a worker process starts again: ", reason);
  } else if (Clock::now() - since > kPatience) {
    give_up(reason);
  }
}

bool WorkerProcess::start(WorkerProgram& program, const CompileInput& input, const Supervision& supervision) {
  path_ = program.path();
  try {
    check_own_program(path_, KPK_WORKER_MARK);
    current_.emplace_back(std::vector<std::string>{path_, "worker"});
  } catch (const Error& error) {
    if (error.is_shortage()) {
      program.note_shortage(error.what());
    } else {
      program.give_up(error.what());
    }
    return false;
  }
  ChildProcess& worker = current_.front();
  const std::optional<std::string> answer = worker.channel().receive(Watchdog(worker, input, supervision));
  if (answer == greeting()) {
    program.note_start();
    return true;
  }
  worker.end();
  // Compiling in the host's own process would be the worst answer to a lack of memory.
  if (!answer && (has_memory_rlimit() || worker.fatal_signal() != 0)) fail_for_death(worker);
  kill();
  if (answer) {
    program.give_up(path_ + " is of another version");
  } else {
    program.note_failed_start(path_ + " does not start");
  }
  return false;
}

std::optional<std::string> WorkerProcess::compile(const Compiler& compiler, WorkerProgram& program,
                                                  const CompileInput& input, const Supervision& supervision) {
  if (path_ != program.path() || std::ranges::any_of(current_, &ChildProcess::has_ended)) kill();
  killed_.remove_if([](ChildProcess& worker) { return worker.has_ended(); });

  std::string reply;
  try {
    if (current_.empty() && !start(program, input, supervision)) return std::nullopt;
    ChildProcess& worker = current_.front();
    if (supervision.is_low_priority) set_niceness(worker.id(), kLowestPriority);
    supervision.announce(worker.id());
    reply = exchange(worker, compiler, input, supervision);
    supervision.announce(0);
  } catch (...) {
    supervision.announce(0);
    kill();
    throw;
  }
  ByteReader in(reply);
  const auto outcome = in.get<uint32_t>();
  if (outcome == kSucceeded) return std::string(in.rest());
  const auto kind = in.get<ErrorKind>();
  if (kind == ErrorKind::kOutOfMemory) kill();  // The compiler may be in no state for another unit.
  throw Error(kind, std::string(in.rest()), {.blames_image = outcome == kRefused});
}

void WorkerProcess::kill() {
  for (ChildProcess& worker : current_) worker.kill();
  killed_.splice(killed_.end(), current_);
}

void WorkerProcess::kill_if_privileges_changed() {
  if (std::ranges::any_of(current_, &ChildProcess::has_former_privileges)) kill();
}

void WorkerProcess::end() {
  kill();
  for (ChildProcess& worker : killed_) worker.end();
  killed_.clear();
}

int serve_as_worker(const char* mark, const Compiler& for_source) {
  constexpr uint64_t kLargeCompile = 256 * kMiB;
  const Channel channel = channel_to_parent();
  if (!channel.send(greeting(mark))) return 1;
  while (const std::optional<std::string> request = channel.receive()) {
    const std::string reply = answer_request(*request, for_source);
    // The budget counts only running compiles, so an idle worker must not keep much.
    if (predict_memory(request->size(), reply.size()) > kLargeCompile) release_free_memory();
    if (!channel.send(reply)) return 1;
  }
  return 0;
}

}  // namespace kpk
