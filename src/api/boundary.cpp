#include "api/boundary.hpp"

namespace kpk {
namespace {

// A plain array, because a thread's objects are destroyed before the program's static destructors run.
thread_local std::array<char, 8192> last_error;

kpk_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return KPK_ERROR_INVALID_ARGUMENT;
    case ErrorKind::kIo:
      return KPK_ERROR_IO;
    case ErrorKind::kFormat:
      return KPK_ERROR_FORMAT;
    case ErrorKind::kNotFound:
      return KPK_ERROR_NOT_FOUND;
    case ErrorKind::kAmbiguous:
      return KPK_ERROR_AMBIGUOUS;
    case ErrorKind::kNoDevice:
      return KPK_ERROR_NO_DEVICE;
    case ErrorKind::kNoImage:
      return KPK_ERROR_NO_IMAGE;
    case ErrorKind::kCompile:
      return KPK_ERROR_COMPILE;
    case ErrorKind::kDriver:
      return KPK_ERROR_DRIVER;
    case ErrorKind::kCancelled:
      return KPK_ERROR_CANCELLED;
    case ErrorKind::kOutOfMemory:
      return KPK_ERROR_OUT_OF_MEMORY;
    case ErrorKind::kInternal:
      break;
  }
  return KPK_ERROR_INTERNAL;
}

kpk_status report(std::string_view message, kpk_status status) {
  copy_text(message, last_error.data(), last_error.size());
  return status;
}

}  // namespace

Deadline deadline_after(int64_t timeout_ms) {
  // Beyond a century the clock's arithmetic would overflow.
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
  if (timeout_ms < 0 || timeout_ms > kLongest.count()) return std::nullopt;
  return Clock::now() + std::chrono::milliseconds(timeout_ms);
}

size_t copy_text(std::string_view text, char* buffer, size_t capacity) {
  if (buffer != nullptr && capacity > 0) buffer[text.copy(buffer, capacity - 1)] = '\0';
  return text.size();
}

kpk_status report_current_error() noexcept {
  try {
    const Error error = current_error();
    return report(error.what(), status_of(error.kind()));
  } catch (...) {
    return report("out of memory", KPK_ERROR_OUT_OF_MEMORY);
  }
}

}  // namespace kpk

const char* kpk_last_error() { return kpk::last_error.data(); }

const char* kpk_version() { return KPK_VERSION; }
