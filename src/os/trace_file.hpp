#pragma once

#include <functional>
#include <string>

#include "base/trace.hpp"

namespace kpk {

/// A trace in Chrome's format, which Perfetto opens. Each event goes to the file at once and leaves it whole, so the
/// trace of a process that hangs or is killed shows what it was doing. Traces with the same path share the file.
class TraceFile final : public Trace {
 public:
  /// In `path`, "%p" stands for the process's ID. After the first failure `on_error` is called, and nothing is written.
  /// A shortage, as of descriptors, costs only the events that meet it.
  TraceFile(std::string path, std::function<void(const std::string&)> on_error)
      : path_(std::move(path)), on_error_(std::move(on_error)) {}

  void begin(std::string_view category, std::string_view name) const noexcept override {
    write("B", category, name, {});
  }
  void end(std::string_view outcome) const noexcept override { write("E", {}, {}, outcome); }

 private:
  void write(const char* phase, std::string_view category, std::string_view name,
             std::string_view outcome) const noexcept;

  const std::string path_;
  const std::function<void(const std::string&)> on_error_;
};

}  // namespace kpk
