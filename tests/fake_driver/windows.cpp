// NVIDIA's nvPTXCompiler for Windows is for MSVC only, so here the fake driver runs ptxas.exe.

#include <windows.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "fake_driver/system.hpp"

std::optional<std::string> fake::variable(const char* name) {
  std::array<char, MAX_PATH> value{};
  if (GetEnvironmentVariableA(name, value.data(), value.size()) == 0) return std::nullopt;
  return value.data();
}

void* fake::find_own_function(const std::string& name) {
  return reinterpret_cast<void*>(GetProcAddress(GetModuleHandleA("nvcuda.dll"), name.c_str()));
}

void* fake::find_linker_function(const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(LoadLibraryA(FAKE_NVJITLINK), name));
}

std::optional<std::string> fake::assemble(const std::string& ptx, const std::vector<std::string>& arguments,
                                          std::string& log) {
  static std::atomic<int> count = 0;
  const std::string name = "fake-" + std::to_string(GetCurrentProcessId()) + '-' + std::to_string(++count);
  const std::filesystem::path folder = std::filesystem::temp_directory_path() / name;
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "in.ptx", std::ios::binary) << ptx;

  std::string command = "ptxas in.ptx -o out.cubin";
  for (const std::string& argument : arguments) command += ' ' + argument;
  STARTUPINFOA start{.cb = sizeof start};
  PROCESS_INFORMATION process{};
  DWORD status = 1;
  if (CreateProcessA(FAKE_PTXAS, command.data(), nullptr, nullptr, FALSE, DETACHED_PROCESS, nullptr,
                     folder.string().c_str(), &start, &process) != 0) {
    WaitForSingleObject(process.hProcess, INFINITE);
    GetExitCodeProcess(process.hProcess, &status);
    CloseHandle(process.hThread);
    CloseHandle(process.hProcess);
  }

  std::optional<std::string> cubin;
  if (status == 0) {
    std::ifstream file(folder / "out.cubin", std::ios::binary);
    cubin.emplace(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  } else {
    log = "ptxas ended with status " + std::to_string(status);
  }
  std::filesystem::remove_all(folder);
  return cubin;
}
