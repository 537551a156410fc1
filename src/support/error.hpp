#pragma once

#include <exception>
#include <memory>
#include <string>

#include "support/text.hpp"

namespace kpk {

enum class ErrorKind {
  kInvalidArgument,
  kIo,
  kFormat,
  kNotFound,
  kAmbiguous,
  kNoDevice,
  kNoImage,
  kCompile,
  kDriver,
  kCancelled,
  kOutOfMemory,
  kInternal,
};

/// The only exception that kpack throws on purpose. Its message names the cause and, where there is
/// one, the remedy. The C ABI turns it into a status.
class Error : public std::exception {
 public:
  Error(ErrorKind kind, const std::string& message) : kind_(kind), message_(std::make_shared<std::string>(message)) {}
  const char* what() const noexcept override { return message_ ? message_->c_str() : ""; }
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
  /// Copies cross threads, and std::runtime_error counts them where ThreadSanitizer cannot see it.
  std::shared_ptr<const std::string> message_;
};

template <class... Parts>
[[noreturn]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, cat(parts...));
}

/// Runs `action`, and puts "`context`: " in front of any Error from it.
template <class Action>
decltype(auto) with_context(std::string_view context, Action&& action) {
  try {
    return std::forward<Action>(action)();
  } catch (const Error& error) {
    fail(error.kind(), context, ": ", error.what());
  }
}

/// The exception being handled, whatever its type. Call it in a `catch` block only.
inline Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorKind::kOutOfMemory, "out of memory"};
  } catch (const std::exception& error) {
    return {ErrorKind::kInternal, error.what()};
  }
}

}  // namespace kpk
