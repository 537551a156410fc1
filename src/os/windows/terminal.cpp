#include "os/terminal.hpp"

#include "os/process.hpp"
#include "os/windows/system.hpp"

namespace kpk {
namespace {

std::optional<CONSOLE_SCREEN_BUFFER_INFO> console_of(HANDLE stream) {
  CONSOLE_SCREEN_BUFFER_INFO console{};
  return GetConsoleScreenBufferInfo(stream, &console) != 0 ? std::optional(console) : std::nullopt;
}

}  // namespace

// A program with windows has none.
bool has_standard_error() { return GetFileType(GetStdHandle(STD_ERROR_HANDLE)) != FILE_TYPE_UNKNOWN; }

std::optional<unsigned> terminal_width() {
  const auto console = console_of(GetStdHandle(STD_ERROR_HANDLE));
  return console ? std::optional<unsigned>(console->srWindow.Right - console->srWindow.Left + 1) : std::nullopt;
}

// It uses no escape sequence and no code page, so the console's modes stay as the host has set them.
void write_standard_error(std::string_view line, bool erases_line) {
  HANDLE stream = GetStdHandle(STD_ERROR_HANDLE);
  DWORD count = 0;
  const auto console = console_of(stream);
  if (!console) {
    WriteFile(stream, line.data(), static_cast<DWORD>(line.size()), &count, nullptr);
    return;
  }
  if (erases_line) {
    const COORD start{0, console->dwCursorPosition.Y};
    FillConsoleOutputCharacterW(stream, L' ', static_cast<DWORD>(console->dwSize.X), start, &count);
    SetConsoleCursorPosition(stream, start);
  }
  const std::wstring wide = widen(line);
  WriteConsoleW(stream, wide.data(), static_cast<DWORD>(wide.size()), &count, nullptr);
}

// Only the tool asks, and the console is its own to set.
bool has_colour(Stream stream) {
  HANDLE console = GetStdHandle(stream == Stream::kOutput ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
  DWORD mode = 0;
  return !environment_variable("NO_COLOR") && GetConsoleMode(console, &mode) != 0 &&
         SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

}  // namespace kpk
