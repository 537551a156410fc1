#pragma once

#include <exception>
#include <memory>
#include <string>

#include "base/text.hpp"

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
  /// What a caller needs to know in order to try something else.
  struct Cause {
    int driver_result = 0;  ///< The CUresult, if a call of the driver failed.
    /// A compiler or the driver has looked at the code and refused it, so other code or another compiler may succeed.
    bool blames_image = false;
    /// The system has had no descriptor, process or buffer to spare, which usually passes within moments.
    bool is_shortage = false;
  };

  Error(ErrorKind kind, const std::string& message) : Error(kind, message, Cause()) {}
  Error(ErrorKind kind, const std::string& message, Cause cause)
      : kind_(kind), cause_(cause), message_(std::make_shared<std::string>(message)) {}

  const char* what() const noexcept override { return message_ ? message_->c_str() : ""; }
  ErrorKind kind() const { return kind_; }
  int driver_result() const { return cause_.driver_result; }
  bool blames_image() const { return cause_.blames_image; }
  bool is_shortage() const { return cause_.is_shortage; }
  /// Whether the very same request could succeed later.
  bool is_transient() const {
    return kind_ == ErrorKind::kOutOfMemory || kind_ == ErrorKind::kIo ||
           (kind_ == ErrorKind::kDriver && !blames_image());
  }

  Error with_message(const std::string& message) const { return {kind_, message, cause_}; }

 private:
  ErrorKind kind_;
  Cause cause_;
  /// Copies cross threads, and std::runtime_error counts them where ThreadSanitizer cannot see it.
  std::shared_ptr<const std::string> message_;
};

template <class... Parts>
[[noreturn]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, cat(parts...));
}

/// For a compiler that has refused its input, as opposed to one that has crashed or lacked memory.
template <class... Parts>
[[noreturn]] void refuse_ptx(const Parts&... parts) {
  throw Error(ErrorKind::kCompile, cat(parts...), {.blames_image = true});
}

/// Runs `action`, and puts "`context`: " in front of any Error from it.
template <class Action>
decltype(auto) with_context(std::string_view context, Action&& action) {
  try {
    return std::forward<Action>(action)();
  } catch (const Error& error) {
    throw error.with_message(cat(context, ": ", error.what()));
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
