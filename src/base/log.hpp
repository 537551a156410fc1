#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/text.hpp"
#include "base/trace.hpp"

namespace spdlog {
class logger;
}

namespace kpk {

/// spdlog's levels, with its numbers.
enum class LogLevel { kTrace, kDebug, kInfo, kWarn, kError, kCritical, kOff };

std::optional<LogLevel> parse_log_level(std::string_view name);

std::string log_level_name(LogLevel level);

/// May be called from several threads at once.
using LogSink = std::function<void(LogLevel, const std::string&)>;

/// A thread-safe log. Copies write to the same place. It stays out of spdlog's registry, which the host
/// program may be using.
class Log {
 public:
  /// Discards everything.
  Log() = default;
  /// `pattern` is spdlog's, in which "%v" is the message and "%l" its level. `trace` may be null.
  Log(LogLevel level, LogSink sink, const std::string& pattern = "%v", std::shared_ptr<const Trace> trace = {});

  /// For a Span. Null without a trace.
  const Trace* trace() const { return trace_.get(); }

  template <class... Parts>
  void debug(const Parts&... parts) const {
    write(LogLevel::kDebug, parts...);
  }
  template <class... Parts>
  void info(const Parts&... parts) const {
    write(LogLevel::kInfo, parts...);
  }
  template <class... Parts>
  void warn(const Parts&... parts) const {
    write(LogLevel::kWarn, parts...);
  }

 private:
  template <class... Parts>
  void write(LogLevel level, const Parts&... parts) const {
    if (is_enabled(level)) emit(level, cat(parts...));
  }
  bool is_enabled(LogLevel level) const;
  void emit(LogLevel level, std::string_view message) const;

  std::shared_ptr<spdlog::logger> logger_;
  std::shared_ptr<const Trace> trace_;
};

}  // namespace kpk
