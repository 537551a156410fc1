// A newer nvPTXCompiler than the one in libkpack, which cannot be linked beside that.
//
// It is a part of kpack and no tool of its own: compiler/ptxas_program.cpp starts it with the PTX as descriptor 3 and
// takes the cubin from descriptor 4. Its arguments are the compiler's options, and its output is the compiler's log.

#include <nvPTXCompiler.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace {

constexpr int kInput = 3;
constexpr int kOutput = 4;

/// By this kpack knows the file without running it.
[[gnu::used, gnu::section(".kpack")]] constexpr char kMark[] = "kpack compiler " KPK_COMPILER_VERSION;

std::string take(nvPTXCompilerHandle compiler, auto get_size, auto get) {
  size_t size = 0;
  get_size(compiler, &size);
  std::string bytes(size, '\0');
  if (size > 0) get(compiler, bytes.data());
  return bytes;
}

}  // namespace

int main(int count, char** arguments) {
  struct stat input{};
  const auto size = static_cast<size_t>(fstat(kInput, &input) == 0 ? input.st_size : 0);
  const void* const text = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, kInput, 0);
  nvPTXCompilerHandle compiler = nullptr;
  if (text == MAP_FAILED ||
      nvPTXCompilerCreate(&compiler, size, static_cast<const char*>(text)) != NVPTXCOMPILE_SUCCESS) {
    std::fprintf(stderr, "%s: this program is for kpack's own use\n", kMark);
    return 2;
  }
  if (nvPTXCompilerCompile(compiler, count - 1, arguments + 1) != NVPTXCOMPILE_SUCCESS) {
    std::fputs(take(compiler, nvPTXCompilerGetErrorLogSize, nvPTXCompilerGetErrorLog).c_str(), stderr);
    return 1;
  }
  const std::string cubin = take(compiler, nvPTXCompilerGetCompiledProgramSize, nvPTXCompilerGetCompiledProgram);
  std::FILE* const output = fdopen(kOutput, "w");
  const bool is_written = output != nullptr && std::fwrite(cubin.data(), 1, cubin.size(), output) == cubin.size();
  return is_written && std::fclose(output) == 0 ? 0 : 1;
}
