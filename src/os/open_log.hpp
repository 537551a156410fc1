#pragma once

#include "base/log.hpp"

namespace kpk {

/// A log that writes to `sink`, or with none to standard error. With a `trace_path` it also has a TraceFile.
Log open_log(LogLevel level, LogSink sink = {}, const std::string& trace_path = {});

}  // namespace kpk
