#include "os/log.hpp"

// GCC 13 reports an overrun in fmt 9's buffer that cannot happen.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif
#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#pragma GCC diagnostic pop

#include "os/terminal.hpp"

namespace kpk {
namespace {

static_assert(static_cast<int>(LogLevel::kOff) == spdlog::level::off);

/// Holds no lock, so a fork can never catch it locked.
class ForwardingSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit ForwardingSink(LogSink sink) : sink_(std::move(sink)) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string text = printable_lines({message.payload.data(), message.payload.size()});
    if (sink_) {
      sink_(static_cast<LogLevel>(message.level), text);
      return;
    }
    print_line(cat("kpack: ", log_level_name(static_cast<LogLevel>(message.level)), ": ", text));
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

Log::Log(LogLevel level, LogSink sink, const std::string& trace_path)
    : level_(level),
      logger_(std::make_shared<spdlog::logger>("kpack", std::make_shared<ForwardingSink>(std::move(sink)))) {
  logger_->set_level(static_cast<spdlog::level::level_enum>(level));
  if (trace_path.empty()) return;
  trace_ = std::make_shared<const Trace>(
      trace_path, [plain = *this](const std::string& error) { plain.warn("no KPACK_TRACE: ", error); });
}

void Log::emit(LogLevel level, std::string_view message) const {
  logger_->log(static_cast<spdlog::level::level_enum>(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace kpk
