// A timeline in Chrome's trace format, which Perfetto opens.
#pragma once

#include <exception>
#include <functional>
#include <string>
#include <string_view>

namespace kpk {

/// Each event goes to the file at once and leaves it whole, so the trace of a process that hangs or is killed shows
/// what it was doing. Thread-safe. Traces with the same path share the file.
class Trace {
 public:
  /// In `path`, "%p" stands for the process's ID. After the first failure `on_error` is called, and nothing is written.
  Trace(std::string path, std::function<void(const std::string&)> on_error)
      : path_(std::move(path)), on_error_(std::move(on_error)) {}

  // On one thread, spans must nest.
  void begin(std::string_view category, std::string_view name) const noexcept { write("B", category, name, {}); }
  void end(std::string_view outcome) const noexcept { write("E", {}, {}, outcome); }

 private:
  void write(const char* phase, std::string_view category, std::string_view name,
             std::string_view outcome) const noexcept;

  const std::string path_;
  const std::function<void(const std::string&)> on_error_;
};

/// A stretch of one thread's time. With no trace it does nothing.
class Span {
 public:
  /// `name` is called only if there is a trace.
  template <class Name>
  Span(const Trace* trace, const char* category, const Name& name) : trace_(trace) {
    if (trace != nullptr) trace->begin(category, name());
  }
  ~Span() {
    if (trace_ != nullptr) trace_->end(std::uncaught_exceptions() > exceptions_ ? "failed" : outcome_);
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

  /// A literal, such as "hit".
  void set_outcome(const char* outcome) { outcome_ = outcome; }

 private:
  const Trace* const trace_;
  const int exceptions_ = std::uncaught_exceptions();
  const char* outcome_ = "";
};

}  // namespace kpk
