// For the files that call Windows: handles, wide text, paths and errors.
#pragma once

#include <windows.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace kpk {

/// A failed call gives null or INVALID_HANDLE_VALUE, depending on the call. Both make an empty one.
class Handle {
 public:
  explicit Handle(HANDLE handle = nullptr) : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle) {}
  ~Handle() { close(); }
  Handle(Handle&& other) noexcept : handle_(other.release()) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  explicit operator bool() const { return handle_ != nullptr; }
  HANDLE get() const { return handle_; }
  HANDLE release() { return std::exchange(handle_, nullptr); }
  bool close() { return handle_ == nullptr || CloseHandle(release()) != 0; }

 private:
  HANDLE handle_;
};

// Only 32 bits of a handle count, so the headers that every system shares can keep one in an int.
inline int to_number(HANDLE handle) { return HandleToLong(handle); }
inline HANDLE to_handle(int number) { return LongToHandle(number); }

struct FreeLocal {
  void operator()(void* memory) const { LocalFree(memory); }
};
/// What a call has allocated with LocalAlloc.
template <class T>
using LocalMemory = std::unique_ptr<T, FreeLocal>;

std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

/// For the many calls that take a buffer and its size, and return the length that they need if it is too short. `fill`
/// makes the call. Empty after a failure.
template <class Fill>
std::wstring filled_text(const Fill& fill) {
  for (std::wstring text(MAX_PATH, L'\0');;) {
    const size_t length = fill(text.data(), static_cast<DWORD>(text.size()));
    if (length < text.size()) return text.substr(0, length);
    text.resize(2 * length);
  }
}

/// Absolute, and in the form that has no limit on its length where it needs that.
std::wstring to_system_path(const std::string& path);
std::string from_system_path(std::wstring_view path);

/// The user's folder for temporary files, which ends in a separator.
std::string temporary_folder();

std::string describe_error(DWORD code);
[[noreturn]] void fail_system(std::string_view action, std::string_view path, DWORD code = GetLastError());

constexpr uint64_t join_halves(DWORD high, DWORD low) { return (uint64_t{high} << 32) | low; }
/// In units of 100 ns.
constexpr uint64_t ticks_of(FILETIME time) { return join_halves(time.dwHighDateTime, time.dwLowDateTime); }

}  // namespace kpk
