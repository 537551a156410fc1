#include "os/windows/system.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace kpk {
namespace {

constexpr std::wstring_view kLongPrefix = LR"(\\?\)";
constexpr std::wstring_view kLongSharePrefix = LR"(\\?\UNC\)";

}  // namespace

std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  wide.resize(static_cast<size_t>(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
  return wide;
}

std::string narrow(std::wstring_view text) {
  constexpr int kMostBytes = 3;  // For each unit of UTF-16.
  const auto size = static_cast<int>(text.size());
  std::string bytes(kMostBytes * text.size(), '\0');
  bytes.resize(static_cast<size_t>(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), kMostBytes * size, nullptr, nullptr)));
  return bytes;
}

std::wstring to_system_path(const std::string& path) {
  constexpr size_t kLongestPlain = 240;  // A folder's limit is 248.
  const std::wstring given = widen(path);
  std::wstring full =
      filled_text([&](wchar_t* text, DWORD size) { return GetFullPathNameW(given.c_str(), size, text, nullptr); });
  if (full.size() <= kLongestPlain || full.starts_with(kLongPrefix)) return full;
  return full.starts_with(LR"(\\)") ? full.replace(0, 2, kLongSharePrefix) : full.insert(0, kLongPrefix);
}

std::string from_system_path(std::wstring_view path) {
  std::wstring plain(path);
  if (path.starts_with(kLongSharePrefix)) {
    plain.replace(0, kLongSharePrefix.size(), L"//");
  } else if (path.starts_with(kLongPrefix) && path.find(L':') == kLongPrefix.size() + 1) {
    plain.erase(0, kLongPrefix.size());
  }
  std::ranges::replace(plain, L'\\', L'/');
  return narrow(plain);
}

std::string temporary_folder() {
  return from_system_path(filled_text([](wchar_t* text, DWORD size) { return GetTempPathW(size, text); }));
}

std::string describe_error(DWORD code) {
  const std::string message = narrow(filled_text([&](wchar_t* text, DWORD size) {
    return FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0, text, size,
                          nullptr);
  }));
  return cat(message.substr(0, message.find_last_not_of(". \r\n") + 1), " (error ", code, ')');
}

void fail_system(std::string_view action, std::string_view path, DWORD code) {
  const bool is_shortage = code == ERROR_TOO_MANY_OPEN_FILES || code == ERROR_NOT_ENOUGH_MEMORY ||
                           code == ERROR_NO_SYSTEM_RESOURCES || code == ERROR_COMMITMENT_LIMIT;
  throw Error(ErrorKind::kIo, cat("cannot ", action, ' ', path, ": ", describe_error(code)),
              {.is_shortage = is_shortage});
}

}  // namespace kpk
