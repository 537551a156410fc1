// A timeline of what each thread is doing.
#pragma once

#include <exception>
#include <string_view>

namespace kpk {

/// Where spans are written. Thread-safe. On one thread, spans must nest.
class Trace {
 public:
  virtual ~Trace() = default;

  virtual void begin(std::string_view category, std::string_view name) const noexcept = 0;
  virtual void end(std::string_view outcome) const noexcept = 0;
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
