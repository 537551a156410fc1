#include "os/process.hpp"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <ctime>

#include "os/windows/descriptor.hpp"
#include "os/windows/process_handle.hpp"

// It is documented, but in no header.
extern "C" BOOLEAN NTAPI RtlDllShutdownInProgress();  // NOLINT(readability-identifier-naming)

namespace kpk {
namespace {

std::atomic<bool> is_exiting = false;

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const std::wstring wide = widen(name);
  std::string value =
      narrow(filled_text([&](wchar_t* text, DWORD size) { return GetEnvironmentVariableW(wide.c_str(), text, size); }));
  return trim(value).empty() ? std::nullopt : std::optional(std::move(value));
}

// This sets both the C runtime's copy and the system's.
void set_environment_variable(const char* name, const std::string& value) {
  if (_wputenv_s(widen(name).c_str(), widen(value).c_str()) != 0) throw std::bad_alloc();
}

std::optional<std::string> home_folder(const std::string& user) {
  return user.empty() ? environment_variable("USERPROFILE") : std::nullopt;
}

std::string process_privileges() { return {}; }

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

void note_exit() { is_exiting = true; }

bool is_process_exiting() { return is_exiting; }

bool have_threads_been_killed() { return RtlDllShutdownInProgress() != 0; }

std::string signal_name(int signal) {
  constexpr int kBase = 16;
  std::string digits(8, '0');
  std::to_chars(digits.data(), digits.data() + digits.size(), static_cast<uint32_t>(signal), kBase);
  return signal == 0 ? "cause unknown" : "exception 0x" + digits;
}

std::optional<uint64_t> process_start(int process) {
  const Handle opened(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, static_cast<DWORD>(process)));
  if (!opened || WaitForSingleObject(opened.get(), 0) != WAIT_TIMEOUT) return std::nullopt;
  constexpr uint64_t kTicksPerMillisecond = 10'000;  // So that JSON's numbers hold it exactly.
  return read_times(GetProcessTimes, opened.get()).start / kTicksPerMillisecond;
}

std::string program_path() {
  return from_system_path(
      filled_text([](wchar_t* text, DWORD size) { return GetModuleFileNameW(nullptr, text, size); }));
}

std::string program_identity() { return std::string(base_name(program_path())); }

void replace_process(const std::vector<std::string>& command) {
  fail(ErrorKind::kIo, "cannot run ", command.at(0), ": on Windows no program can take another's place");
}

}  // namespace kpk
