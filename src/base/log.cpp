#include "base/log.hpp"

// GCC 13 reports an overrun in fmt 9's buffer that cannot happen.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif
#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#pragma GCC diagnostic pop

namespace kpk {
namespace {

static_assert(static_cast<int>(LogLevel::kOff) == spdlog::level::off);

/// Holds no lock, so a fork can never catch it locked.
class ForwardingSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit ForwardingSink(LogSink sink) : sink_(std::move(sink)) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    // A formatter remembers the last message's time, so threads cannot share one.
    spdlog::memory_buf_t line;
    formatter_->clone()->format(message, line);
    sink_(static_cast<LogLevel>(message.level), printable_lines({line.data(), line.size()}));
  }
  void flush_() override {}

 private:
  LogSink sink_;
};

}  // namespace

std::optional<LogLevel> parse_log_level(std::string_view name) {
  const std::string plain = lower(trim(name));
  const auto level = spdlog::level::from_str(plain);
  if (level == spdlog::level::off && plain != "off") return std::nullopt;
  return static_cast<LogLevel>(level);
}

std::string log_level_name(LogLevel level) {
  const auto name = spdlog::level::to_string_view(static_cast<spdlog::level::level_enum>(level));
  return {name.data(), name.size()};
}

Log::Log(LogLevel level, LogSink sink, const std::string& pattern, std::shared_ptr<const Trace> trace)
    : logger_(std::make_shared<spdlog::logger>("kpack", std::make_shared<ForwardingSink>(std::move(sink)))),
      trace_(std::move(trace)) {
  logger_->set_level(static_cast<spdlog::level::level_enum>(level));
  logger_->set_formatter(std::make_unique<spdlog::pattern_formatter>(pattern, spdlog::pattern_time_type::utc, ""));
}

bool Log::is_enabled(LogLevel level) const {
  return logger_ && logger_->should_log(static_cast<spdlog::level::level_enum>(level));
}

void Log::emit(LogLevel level, std::string_view message) const {
  logger_->log(static_cast<spdlog::level::level_enum>(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace kpk
