#include "compiler/ptxas_program.hpp"

#include "binary/cubin.hpp"
#include "compiler/ptxas_common.hpp"
#include "compiler/ptxas_options.hpp"
#include "compiler/watchdog.hpp"
#include "os/files.hpp"
#include "os/thread.hpp"

namespace kpk {
namespace {

bool is_whole_cubin(std::string_view bytes) {
  try {
    read_cubin(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

PtxasProgram::PtxasProgram(const std::string& version, std::string path, std::string_view kind)
    : identity_(cat(kind, ' ', version)),
      path_(std::move(path)),
      toolkit_(toolkit_of(version)),
      linker_(identity_, toolkit_, path_.empty() ? "" : JitLinker::find(toolkit_, parent_path(parent_path(path_)))),
      as_library_(path_.empty() ? nullptr : std::make_unique<PtxasProgram>(version, "", kLibrary)) {}

std::string PtxasProgram::version_at(const std::string& path) {
  const MemoryFile output;
  ChildProcess program({path, "--version"}, {&output});
  const Supervision supervision;
  program.channel().receive(Watchdog(program, {"", {}}, supervision));
  program.end();
  // "ptxas: NVIDIA (R) Ptx optimizing assembler ... Cuda compilation tools, release 12.9, V12.9.86"
  const std::string text = output.read();
  const size_t at = text.find(", V");
  const std::string version =
      at != std::string::npos ? text.substr(at + 3, text.find_first_of("\r\n", at) - at - 3) : "";
  if (!contains(text, "Ptx optimizing assembler") || toolkit_of(version) == 0)
    fail(ErrorKind::kInvalidArgument, path, " is not NVIDIA's ptxas, by what it says to --version");
  return version;
}

std::vector<std::string> PtxasProgram::translate_options(std::string_view recorded) const {
  return translate_ptxas_options(recorded);
}

CompilerFacts PtxasProgram::facts() const {
  return {.place = CompilerFacts::Place::kProgram,
          .toolkit = toolkit_,
          .path = path_,
          .is_installed = !path_.empty(),
          .can_pick_entry = true,
          .twin = as_library_.get()};
}

std::string PtxasProgram::compile_watched(const CompileInput& input, const Supervision& supervision) const {
  if (path_.empty()) {
    refuse_ptx("it is not in the seed, and ", identity(), ", which made that, is not installed here. Make the seed ",
               "again with this kernel, or set KPACK_PTXAS.");
  }
  const MemoryFile log;
  const MemoryFile text(input.text);
  const MemoryFile output;
  std::vector<std::string> command{path_};
  if (!is_bundled_) command.insert(command.end(), {text.name_in_child(3), "--output-file=" + output.name_in_child(4)});
  std::ranges::move(ptxas_arguments(input, toolkit_), std::back_inserter(command));
  ChildProcess program(command, {&log, &log, &text, &output});
  if (supervision.is_low_priority) set_niceness(program.id(), kLowestPriority);
  supervision.announce(program.id());
  try {
    program.channel().receive(Watchdog(program, input, supervision));  // It returns when the program ends.
  } catch (...) {
    supervision.announce(0);
    program.end();
    throw;
  }
  supervision.announce(0);
  program.end();

  const std::string said = log.read();
  std::string cubin = output.read();
  if (shows_lack_of_memory(said))
    fail(ErrorKind::kOutOfMemory, identity(), " ran out of memory. Lower KPACK_COMPILE_MEMORY or KPACK_JOBS.");
  if (contains(said, "fatal   :") || contains(said, "error:"))
    refuse_ptx(identity(), " refused the PTX for ", input.options.target.sm_name(), ':',
               describe_compiler_log(said, input.text));
  if (program.fatal_signal() != 0 || !is_whole_cubin(cubin)) fail_for_death(program);
  check_kernels(cubin, input.options.kernels);
  return cubin;
}

}  // namespace kpk
