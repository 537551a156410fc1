#include <dlfcn.h>
#include <nvPTXCompiler.h>

#include <atomic>

#include "fake_driver/system.hpp"

std::optional<std::string> fake::variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

void* fake::find_own_function(const std::string& name) {
  return dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name.c_str());
}

void* fake::find_linker_function(const char* name) {
  static std::atomic<void*> library = nullptr;
  if (library == nullptr) library = dlopen(FAKE_NVJITLINK, RTLD_NOW);
  return dlsym(library, name);
}

std::optional<std::string> fake::assemble(const std::string& ptx, const std::vector<std::string>& arguments,
                                          std::string& log) {
  nvPTXCompilerHandle compiler = nullptr;
  if (nvPTXCompilerCreate(&compiler, ptx.size(), ptx.c_str()) != NVPTXCOMPILE_SUCCESS) return std::nullopt;
  std::vector<const char*> words;
  words.reserve(arguments.size());
  for (const std::string& argument : arguments) words.push_back(argument.c_str());

  std::optional<std::string> cubin;
  size_t size = 0;
  if (nvPTXCompilerCompile(compiler, static_cast<int>(words.size()), words.data()) == NVPTXCOMPILE_SUCCESS) {
    nvPTXCompilerGetCompiledProgramSize(compiler, &size);
    nvPTXCompilerGetCompiledProgram(compiler, cubin.emplace(size, '\0').data());
  } else {
    nvPTXCompilerGetErrorLogSize(compiler, &size);
    log.resize(size);
    nvPTXCompilerGetErrorLog(compiler, log.data());
  }
  nvPTXCompilerDestroy(&compiler);
  return cubin;
}
