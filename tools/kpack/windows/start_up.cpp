#include "start_up.hpp"

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <cstdlib>

#include "os/windows/system.hpp"

// It needs <windows.h> before it.
#include <shellapi.h>

namespace kpk::tool {

std::vector<std::string> start_up(int count, char** /*arguments*/) {
  _setmode(_fileno(stdout), _O_BINARY);
  // The console outlives this program, so it gets its own code page back.
  static const UINT code_page = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8) != 0) {
    std::atexit([] {
      std::fflush(stdout);
      SetConsoleOutputCP(code_page);
    });
  }
  const LocalMemory<wchar_t*> wide(CommandLineToArgvW(GetCommandLineW(), &count));
  if (!wide) throw std::bad_alloc();
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(narrow(wide.get()[i]));
  return arguments;
}

}  // namespace kpk::tool
