#include "compiler/nvptx_compiler.hpp"

#if KPK_WITH_NVPTX
#include <nvPTXCompiler.h>
#endif

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "compiler/linker.hpp"
#include "compiler/ptxas_common.hpp"
#include "compiler/ptxas_options.hpp"
#include "os/resources.hpp"

namespace kpk {

std::string_view nvptx_version() { return KPK_NVPTX_VERSION; }

std::string describe_nvptx() {
  return nvptx_version().empty() ? "without nvPTXCompiler" : cat("nvPTXCompiler ", nvptx_version());
}

uint32_t nvptx_toolkit() { return toolkit_of(nvptx_version()); }

namespace {

#if KPK_WITH_NVPTX

struct DestroyCompiler {
  void operator()(nvPTXCompilerHandle handle) const { nvPTXCompilerDestroy(&handle); }
};
using Handle = std::unique_ptr<nvPTXCompiler, DestroyCompiler>;

[[maybe_unused]] int poll_cancelled(void* flag, void* /*reserved*/) {
  return static_cast<std::atomic<bool>*>(flag)->load() ? 1 : 0;
}

std::string read_log(const Handle& compiler) {
  size_t size = 0;
  nvPTXCompilerGetErrorLogSize(compiler.get(), &size);
  std::string log(size + 1, '\0');
  nvPTXCompilerGetErrorLog(compiler.get(), log.data());
  log.resize(log.find('\0'));
  return log;
}

[[noreturn]] void fail_compile(nvPTXCompileResult result, const std::string& said, const CompileInput& input) {
#if KPK_NVPTX_CANCELS
  if (result == NVPTXCOMPILE_ERROR_CANCELLED) fail(ErrorKind::kCancelled, "the compile was cancelled");
#endif
  const std::string who = describe_nvptx();
  const std::string log = describe_compiler_log(said, input.text);
  const Arch target = input.options.target;
  // It reports a failed allocation as a failed compile, with the reason on stderr, or as a fault of its own.
  if (result == NVPTXCOMPILE_ERROR_OUT_OF_MEMORY || log.empty() || shows_lack_of_memory(said) ||
      (contains(log, "Internal compiler error") && has_memory_rlimit())) {
    fail(ErrorKind::kOutOfMemory, who, " failed with result ", static_cast<int>(result),
         ", probably for lack of memory. Lower KPACK_COMPILE_MEMORY or KPACK_JOBS.", log);
  }
  std::string remedy;
  if (result == NVPTXCOMPILE_ERROR_UNSUPPORTED_PTX_VERSION) {
    remedy = "\nThis PTX is too new for it. For a newer compiler: pip install --no-deps --upgrade nvidia-cuda-nvcc";
  } else if (contains(log, "gpu-name")) {
    remedy = cat("\nBuild kpack with a toolkit that knows ", target.sm_name(), ", or add SASS for it to the package.");
  } else if (contains(log, "Unresolved extern")) {
    remedy = "\nThis code needs a device link. Package the linked program or library instead.";
  }
  refuse_ptx(who, " refused the PTX for ", target.sm_name(), ':', log, remedy);
}

std::string run_nvptx(const CompileInput& input) {
  const auto& [text, options, threads, cancelled] = input;
  nvPTXCompilerHandle handle = nullptr;
  if (text.empty() || nvPTXCompilerCreate(&handle, text.size(), text.data()) != NVPTXCOMPILE_SUCCESS) {
    refuse_ptx("the compiler does not accept the PTX, which has ", text.size(), " bytes");
  }
  const Handle compiler(handle);
#if KPK_NVPTX_CANCELS
  if (cancelled != nullptr) {
    nvPTXCompilerSetFlowCallback(handle, poll_cancelled, const_cast<std::atomic<bool>*>(cancelled));
  }
#endif

  const std::vector<std::string> arguments = ptxas_arguments(input, nvptx_toolkit());
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size());
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  const nvPTXCompileResult result = nvPTXCompilerCompile(handle, static_cast<int>(pointers.size()), pointers.data());
  if (result != NVPTXCOMPILE_SUCCESS) fail_compile(result, read_log(compiler), input);

  size_t size = 0;
  nvPTXCompilerGetCompiledProgramSize(handle, &size);
  std::string cubin(size, '\0');
  if (size == 0 || nvPTXCompilerGetCompiledProgram(handle, cubin.data()) != NVPTXCOMPILE_SUCCESS) {
    refuse_ptx("the compiler reported success and gave no code");
  }
  return cubin;
}

#else

std::string run_nvptx(const CompileInput& /*input*/) {
  fail(ErrorKind::kCompile, "this needs nvPTXCompiler; build kpack with KPACK_WITH_NVPTXCOMPILER=ON");
}

#endif

class NvptxCompiler final : public Compiler {
 public:
  std::string identity() const override { return cat("nvptxcompiler ", nvptx_version()); }
  std::vector<std::string> translate_options(std::string_view recorded) const override {
    return translate_ptxas_options(recorded);
  }
  CompilerFacts facts() const override {
    return {
        .place = CompilerFacts::Place::kHostOrWorker, .toolkit = toolkit_, .is_built_in = true, .can_pick_entry = true};
  }
  const JitLinker* linker() const override { return &nvjitlink(); }

 private:
  std::string run(const CompileInput& input) const override { return run_nvptx(input); }

  const uint32_t toolkit_ = nvptx_toolkit();
};

}  // namespace

const Compiler& nvptx_compiler() {
  static const auto* const compiler = new NvptxCompiler;  // Static destructors may still compile.
  return *compiler;
}

}  // namespace kpk
