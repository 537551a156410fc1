#include "compile/compiler.hpp"

#include <nvPTXCompiler.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <unordered_set>

#include "binary/cubin.hpp"
#include "support/error.hpp"
#include "support/quantity.hpp"
#include "support/resources.hpp"
#include "support/thread.hpp"

namespace kpk {
namespace {

constexpr size_t kMostLogLines = 12;

struct DestroyCompiler {
  void operator()(nvPTXCompilerHandle handle) const { nvPTXCompilerDestroy(&handle); }
};
using Compiler = std::unique_ptr<nvPTXCompiler, DestroyCompiler>;

int poll_cancelled(void* flag, void* /*reserved*/) { return static_cast<std::atomic<bool>*>(flag)->load() ? 1 : 0; }

std::string_view line_of(std::string_view text, uint64_t number) {
  for (; number > 1 && contains(text, "\n"); --number) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

/// The log's line numbers count in a text that the user never sees, so quote the lines instead.
std::string read_log(const Compiler& compiler, std::string_view text) {
  size_t size = 0;
  nvPTXCompilerGetErrorLogSize(compiler.get(), &size);
  std::string log(size + 1, '\0');
  nvPTXCompilerGetErrorLog(compiler.get(), log.data());
  log.resize(log.find('\0'));

  std::string out;
  const std::vector<std::string_view> lines = split(log, "\n");
  for (size_t i = 0; i < std::min(lines.size(), kMostLogLines); ++i) {
    std::string_view line = lines[i];
    std::optional<uint64_t> number;
    if (consume_prefix(line, "ptxas application ptx input, line ")) {
      number = parse_number(line.substr(0, line.find(';')));
      line.remove_prefix(line.find(';') + 1);
    }
    consume_prefix(line, "ptxas");
    out += cat("\n  ", printable(join(split(line, " "), " "), 400));
    if (number) out += cat("\n    in: ", printable(line_of(text, *number), 200));
  }
  return out;
}

[[noreturn]] void fail_compile(nvPTXCompileResult result, const std::string& log, Arch target) {
  if (result == NVPTXCOMPILE_ERROR_CANCELLED) fail(ErrorKind::kCancelled, "the compile was cancelled");
  const std::string who = cat("nvPTXCompiler ", compiler_version());
  // It reports a failed allocation as a failed compile, and puts the reason on stderr.
  if (result == NVPTXCOMPILE_ERROR_OUT_OF_MEMORY || log.empty() || contains(log, "Memory allocation failure")) {
    fail(ErrorKind::kOutOfMemory, who, " failed with result ", static_cast<int>(result),
         ", probably for lack of memory. Lower KPACK_COMPILE_MEMORY or KPACK_JOBS.", log);
  }
  std::string remedy;
  if (result == NVPTXCOMPILE_ERROR_UNSUPPORTED_PTX_VERSION) {
    remedy = "\nBuild kpack with the toolkit that made this PTX, or add SASS for the device to the package.";
  } else if (contains(log, "gpu-name")) {
    remedy = cat("\nBuild kpack with a toolkit that knows ", target.sm_name(), ", or add SASS for it to the package.");
  } else if (contains(log, "Unresolved extern")) {
    remedy = "\nThis code needs a device link. Package the linked program or library instead.";
  }
  fail(ErrorKind::kCompile, who, " refused the PTX for ", target.sm_name(), ':', log, remedy);
}

/// After a NUL, or in some truncated texts, the compiler reports success and leaves kernels out.
void check_kernels(std::string_view cubin, const std::vector<std::string>& wanted) {
  std::unordered_set<std::string> found;
  for (CubinKernel& kernel : read_cubin(cubin).kernels) found.insert(std::move(kernel.name));
  for (const std::string& name : wanted) {
    if (found.contains(name)) continue;
    fail(ErrorKind::kCompile, "the compiler left out the kernel ", printable(name), "; the PTX is probably damaged");
  }
}

/// The compiler can crash when an allocation fails, so it must not start without room to finish.
void check_address_space(uint64_t ptx_bytes, unsigned threads) {
  constexpr uint64_t kThreadHeap = 128 * kMiB;  // glibc reserves this much when a thread's heap grows.
  const uint64_t needed = predict_memory(ptx_bytes) + threads * kThreadHeap;
  if (const uint64_t left = address_space_left(); left < needed) {
    fail(ErrorKind::kOutOfMemory, "compiling may take ", format_size(needed), " of address space, and only ",
         format_size(left), " is left. Raise the limit (ulimit -v), or fill the cache with 'kpack warm'.");
  }
}

}  // namespace

std::string compile_ptx(std::string_view text, const CompileOptions& options, CompileControl control) {
  check_address_space(text.size(), control.threads);
  // Under de_DE the compiler reads 2.7 as 2, and it folds constants in the thread's rounding mode. Both
  // give wrong code and no error.
  const ScopedPlainNumbers plain_numbers;

  nvPTXCompilerHandle handle = nullptr;
  if (text.empty() || nvPTXCompilerCreate(&handle, text.size(), text.data()) != NVPTXCOMPILE_SUCCESS) {
    fail(ErrorKind::kCompile, "the compiler does not accept the PTX, which has ", text.size(), " bytes");
  }
  const Compiler compiler(handle);
  if (control.cancelled != nullptr) {
    nvPTXCompilerSetFlowCallback(handle, poll_cancelled, const_cast<std::atomic<bool>*>(control.cancelled));
  }

  std::vector<std::string> arguments = options.ptxas;
  arguments.push_back("--gpu-name=" + options.target.sm_name());
  if (control.threads > 1) arguments.push_back(cat("--split-compile=", control.threads));
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size());
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  const nvPTXCompileResult result = nvPTXCompilerCompile(handle, static_cast<int>(pointers.size()), pointers.data());
  if (result != NVPTXCOMPILE_SUCCESS) fail_compile(result, read_log(compiler, text), options.target);

  size_t size = 0;
  nvPTXCompilerGetCompiledProgramSize(handle, &size);
  std::string cubin(size, '\0');
  if (size == 0 || nvPTXCompilerGetCompiledProgram(handle, cubin.data()) != NVPTXCOMPILE_SUCCESS) {
    fail(ErrorKind::kCompile, "the compiler reported success and gave no code");
  }
  check_kernels(cubin, options.kernels);
  return cubin;
}

std::string_view compiler_version() { return KPK_COMPILER_VERSION; }

uint32_t compiler_major_version() {
  return static_cast<uint32_t>(parse_number(split(compiler_version(), ".")[0]).value_or(0));
}

// Both formulas are fits to llama.cpp's kernels under version 13.0.

double predict_seconds(uint64_t instructions, size_t kernels) {
  const auto count = static_cast<double>(std::max<size_t>(kernels, 1));
  return 0.010 + count * 0.077 * std::pow(static_cast<double>(instructions) / count / 1000, 1.25);
}

uint64_t predict_memory(uint64_t ptx_bytes) { return 12 * kMiB + 225 * ptx_bytes; }

}  // namespace kpk
