#include "os/open_log.hpp"

#include "os/terminal.hpp"
#include "os/trace_file.hpp"

namespace kpk {

Log open_log(LogLevel level, LogSink sink, const std::string& trace_path) {
  const char* const pattern = sink ? "%v" : "%n: %l: %v";
  if (!sink) sink = [](LogLevel /*level*/, const std::string& line) { print_line(line); };
  Log plain(level, sink, pattern);
  if (trace_path.empty()) return plain;
  const auto warn = [plain](const std::string& error) { plain.warn("no KPACK_TRACE: ", error); };
  return {level, std::move(sink), pattern, std::make_shared<TraceFile>(trace_path, warn)};
}

}  // namespace kpk
