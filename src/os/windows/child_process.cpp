#include "os/child_process.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/once.hpp"
#include "os/windows/descriptor.hpp"
#include "os/windows/process_handle.hpp"
#include "os/windows/security.hpp"

namespace kpk {
namespace {

constexpr DWORD kTickMilliseconds = 5;
constexpr DWORD kPipeBuffer = 64 << 10;
constexpr std::string_view kChildFileSuffix = ".compile";

/// One read or write of a pipe. Destruction cancels it, since the system would go on using its buffer.
class Transfer {
 public:
  explicit Transfer(HANDLE pipe) : pipe_(pipe) { state_.hEvent = event_.get(); }
  ~Transfer() {
    DWORD count = 0;
    if (is_pending_ && CancelIoEx(pipe_, &state_) != 0) GetOverlappedResult(pipe_, &state_, &count, TRUE);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  /// `start` is ReadFile or WriteFile. Returns how many bytes have passed, or 0 if the other end has gone.
  template <class Start, class Byte>
  size_t run(Start start, Byte* bytes, size_t size, const Channel::Wait& wait) {
    const auto part = static_cast<DWORD>(std::min<size_t>(size, size_t{16} * kPipeBuffer));
    if (!event_ || (start(pipe_, bytes, part, nullptr, &state_) == 0 && GetLastError() != ERROR_IO_PENDING)) return 0;
    is_pending_ = true;
    while (wait && WaitForSingleObject(event_.get(), 0) == WAIT_TIMEOUT)
      wait([&] { WaitForSingleObject(event_.get(), kTickMilliseconds); });
    is_pending_ = false;
    DWORD count = 0;
    return GetOverlappedResult(pipe_, &state_, &count, TRUE) != 0 ? count : 0;
  }

 private:
  HANDLE pipe_;
  Handle event_{CreateEventW(nullptr, TRUE, FALSE, nullptr)};
  OVERLAPPED state_{};
  bool is_pending_ = false;
};

/// A process that was killed leaves its files. Those of a live one are open, and so cannot be deleted.
bool remove_abandoned_files() {
  const std::string folder = temporary_folder();
  return find_files(cat(folder, '*', kChildFileSuffix),
                    [&](const std::string& name, const WIN32_FIND_DATAW& /*found*/) {
                      if (is_temporary_name(name)) DeleteFileW(to_system_path(folder + name).c_str());
                    });
}

}  // namespace

bool Channel::write_all(std::string_view bytes, const Wait& wait) const {
  for (size_t count = 1; count > 0 && !bytes.empty(); bytes.remove_prefix(count))
    count = Transfer(to_handle(socket_)).run(WriteFile, bytes.data(), bytes.size(), wait);
  return bytes.empty();
}

bool Channel::read_exactly(char* bytes, size_t size, const Wait& wait) const {
  size_t filled = 0;
  for (size_t count = 1; count > 0 && filled < size; filled += count)
    count = Transfer(to_handle(socket_)).run(ReadFile, bytes + filled, size - filled, wait);
  return filled == size;
}

// A child opens it by a name with no folder, since ptxas takes no Unicode paths. Nobody can put another file in its
// place, because deleting is not shared.
MemoryFile::MemoryFile(std::string_view contents) : name_(cat(temporary_name(), kChildFileSuffix)) {
  make_once([] { return remove_abandoned_files(); });
  const std::string path = temporary_folder() + name_;
  Descriptor file = Descriptor::require(path, {GENERIC_READ | GENERIC_WRITE, CREATE_NEW, Access::kPrivate,
                                               FILE_ATTRIBUTE_TEMPORARY, FILE_SHARE_READ | FILE_SHARE_WRITE});
  write_all(file.get(), contents, path);
  descriptor_ = to_number(file.release());
}

MemoryFile::~MemoryFile() {
  CloseHandle(to_handle(descriptor_));
  DeleteFileW(to_system_path(temporary_folder() + name_).c_str());
}

std::string MemoryFile::name_in_child(int /*number*/) const { return name_; }

std::string MemoryFile::read() const {
  seek_to(to_handle(descriptor_), 0, FILE_BEGIN, name_);
  return read_up_to(to_handle(descriptor_), limits::kImageBytes, name_);
}

struct ChildProcess::System {};

ChildProcess::ChildProcess(const std::vector<std::string>& command, const std::vector<const MemoryFile*>& files,
                           Role role) {
  // Only a named pipe can be waited for with a timeout. It takes one connection, which is made at once.
  const std::wstring name = LR"(\\.\pipe\)" + widen(temporary_name());
  Handle own(CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
                              PIPE_REJECT_REMOTE_CLIENTS, 1, kPipeBuffer, kPipeBuffer, 0,
                              attributes_for(Access::kPrivate)));
  if (!own) fail_system("run", command.at(0));
  const Handle theirs(CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr, OPEN_EXISTING,
                                  FILE_FLAG_OVERLAPPED, nullptr));
  if (!theirs) fail_system("run", command.at(0));
  const auto stream = [&](size_t number) {
    return number < files.size() ? to_handle(files[number]->descriptor()) : nullptr;
  };
  const bool is_helper = role == Role::kHelper;
  Handle process = spawn(command, {{is_helper ? theirs.get() : nullptr, stream(0), stream(1)}, is_helper});
  id_ = static_cast<int>(GetProcessId(process.get()));
  handle_ = to_number(process.release());
  socket_ = to_number(own.release());
}

ChildProcess::~ChildProcess() {
  kill();
  CloseHandle(to_handle(handle_));
  CloseHandle(to_handle(socket_));
}

bool ChildProcess::reap(bool waits) {
  constexpr DWORD kFirstException = 0xC0000000;
  if (has_ended_ || WaitForSingleObject(to_handle(handle_), waits ? INFINITE : 0) == WAIT_TIMEOUT) return has_ended_;
  DWORD status = 0;
  GetExitCodeProcess(to_handle(handle_), &status);
  exit_status_ = static_cast<int>(status);
  if (status >= kFirstException) fatal_signal_ = static_cast<int>(status);
  return has_ended_ = true;
}

void ChildProcess::kill() {
  if (!has_ended()) TerminateProcess(to_handle(handle_), 1);
}

// A Windows process keeps its token, and nothing is killed for lack of memory.
// NOLINTBEGIN(readability-convert-member-functions-to-static): they are not on Linux.
bool ChildProcess::has_former_privileges() const { return false; }
void ChildProcess::offer_to_oom_killer() const {}
void ChildProcess::set_paused(bool /*is_paused*/) const {}
// NOLINTEND(readability-convert-member-functions-to-static)

Seconds ChildProcess::cpu_time() const { return read_times(GetProcessTimes, to_handle(handle_)).cpu; }

// Windows does not say, but every few seconds it runs a thread that has had no CPU, which cpu_time() then shows.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is not on Linux.
bool ChildProcess::is_runnable() const { return false; }

Channel channel_to_parent() { return Channel(to_number(GetStdHandle(STD_INPUT_HANDLE))); }

}  // namespace kpk
