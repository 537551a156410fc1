#include "os/windows/descriptor.hpp"

#include <algorithm>

#include "os/windows/security.hpp"

namespace kpk {
namespace {

constexpr uint64_t kLargestTransfer = 16 << 20;  // Network drives refuse much larger ones.

OVERLAPPED lock_position(uint64_t start) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(kFirstLockByte + start);
  position.OffsetHigh = static_cast<DWORD>((kFirstLockByte + start) >> 32);
  return position;
}

}  // namespace

bool with_patience(const std::function<bool()>& attempt, bool denial_may_pass) {
  constexpr DWORD kLongestPause = 512;
  constexpr DWORD kLongestAfterDenial = 2;  // The name of a file that is being deleted is denied too.
  for (DWORD pause = 1; !attempt(); pause *= 2) {
    const DWORD code = GetLastError();
    const bool is_held = code == ERROR_SHARING_VIOLATION || code == ERROR_LOCK_VIOLATION ||
                         (code == ERROR_ACCESS_DENIED && (denial_may_pass || pause <= kLongestAfterDenial));
    if (!is_held || pause > kLongestPause) return false;
    Sleep(pause);
  }
  return true;
}

Descriptor::Descriptor(const std::string& path, const Options& options) {
  DWORD code = 0;
  {
    const std::wstring name = to_system_path(path);
    SECURITY_ATTRIBUTES* const attributes = attributes_for(options.access);
    with_patience([&] {
      handle_ = Handle(CreateFileW(name.c_str(), options.rights, options.sharing, attributes, options.creation,
                                   options.flags, nullptr));
      code = GetLastError();
      return static_cast<bool>(handle_);
    });
  }
  SetLastError(code);
}

Descriptor Descriptor::require(const std::string& path, const Options& options) {
  Descriptor file(path, options);
  if (file) return file;
  const DWORD code = GetLastError();
  if (is_directory(path)) fail(ErrorKind::kIo, "cannot open ", path, ": it is a folder");
  fail_system("open", path, code);
}

BY_HANDLE_FILE_INFORMATION Descriptor::information() const {
  BY_HANDLE_FILE_INFORMATION found{};
  if (GetFileType(get()) == FILE_TYPE_DISK) GetFileInformationByHandle(get(), &found);
  return found;
}

uint64_t Descriptor::size() const {
  const BY_HANDLE_FILE_INFORMATION found = information();
  return join_halves(found.nFileSizeHigh, found.nFileSizeLow);
}

bool Descriptor::is_same_as(const Descriptor& other) const {
  const auto identity = [](const BY_HANDLE_FILE_INFORMATION& found) {
    return std::pair(found.dwVolumeSerialNumber, join_halves(found.nFileIndexHigh, found.nFileIndexLow));
  };
  return *this && other && identity(information()) == identity(other.information());
}

bool Descriptor::touch() const {
  FILETIME now{};
  GetSystemTimeAsFileTime(&now);
  return SetFileTime(get(), nullptr, nullptr, &now) != 0;
}

bool Descriptor::lock(uint64_t start, uint64_t length, bool is_exclusive) const {
  OVERLAPPED position = lock_position(start);
  return LockFileEx(get(), LOCKFILE_FAIL_IMMEDIATELY | (is_exclusive ? LOCKFILE_EXCLUSIVE_LOCK : 0), 0,
                    static_cast<DWORD>(length), static_cast<DWORD>(length >> 32), &position) != 0;
}

void Descriptor::unlock(uint64_t start, uint64_t length) const {
  OVERLAPPED position = lock_position(start);
  UnlockFileEx(get(), 0, static_cast<DWORD>(length), static_cast<DWORD>(length >> 32), &position);
}

void seek_to(HANDLE file, int64_t offset, DWORD origin, std::string_view path) {
  LARGE_INTEGER distance{};
  distance.QuadPart = offset;
  if (SetFilePointerEx(file, distance, nullptr, origin) == 0) fail_system("seek in", path);
}

std::string read_up_to(HANDLE file, uint64_t most, std::string_view path) {
  constexpr uint64_t kFirstTransfer = 64 << 10;
  std::string bytes;
  for (DWORD count = 1; count > 0 && bytes.size() < most;) {
    const size_t filled = bytes.size();
    bytes.resize(filled + std::min(std::clamp<uint64_t>(filled, kFirstTransfer, kLargestTransfer), most - filled));
    if (ReadFile(file, &bytes[filled], static_cast<DWORD>(bytes.size() - filled), &count, nullptr) == 0 &&
        GetLastError() != ERROR_BROKEN_PIPE)
      fail_system("read", path);
    bytes.resize(filled + count);
  }
  return bytes;
}

void write_all(HANDLE file, std::string_view bytes, std::string_view path) {
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    const auto size = static_cast<DWORD>(std::min<uint64_t>(bytes.size(), kLargestTransfer));
    if (WriteFile(file, bytes.data(), size, &count, nullptr) == 0 || count == 0) fail_system("write", path);
  }
}

bool find_files(const std::string& pattern, const std::function<void(std::string, const WIN32_FIND_DATAW&)>& visit) {
  WIN32_FIND_DATAW found{};
  HANDLE first =
      FindFirstFileExW(to_system_path(pattern).c_str(), FindExInfoBasic, &found, FindExSearchNameMatch, nullptr, 0);
  if (first == INVALID_HANDLE_VALUE)
    return GetLastError() == ERROR_FILE_NOT_FOUND && is_directory(parent_path(pattern));
  const std::unique_ptr<void, decltype(&FindClose)> search(first, FindClose);
  for (BOOL has_one = TRUE; has_one != 0; has_one = FindNextFileW(search.get(), &found)) {
    if (std::string name = narrow(found.cFileName); name != "." && name != "..") visit(std::move(name), found);
  }
  return true;
}

}  // namespace kpk
