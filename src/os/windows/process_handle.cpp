#include "os/windows/process_handle.hpp"

#include "base/once.hpp"
#include "os/files.hpp"

namespace kpk {
namespace {

constexpr DWORD_PTR kJobListAttribute = 0x2000D;  // PROC_THREAD_ATTRIBUTE_JOB_LIST, which MinGW's headers lack.

/// It is never closed. Windows closes it when this process ends in any way, and then kills what is in it.
HANDLE helpers_job() {
  return make_once([] {
           Handle job(CreateJobObjectW(nullptr, nullptr));
           JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
           // The second keeps a crash from opening a dialog, and waiting there.
           limits.BasicLimitInformation.LimitFlags =
               JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
           if (SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits) == 0)
             fail_system("create", "a job for the compilers");
           return job;
         })
      .get();
}

class StartAttributes {
 public:
  StartAttributes() {
    constexpr DWORD kMost = 2;
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(nullptr, kMost, 0, &size);
    memory_.resize(size);
    if (InitializeProcThreadAttributeList(get(), kMost, 0, &size) == 0) throw std::bad_alloc();
  }
  ~StartAttributes() { DeleteProcThreadAttributeList(get()); }
  StartAttributes(const StartAttributes&) = delete;
  StartAttributes& operator=(const StartAttributes&) = delete;

  LPPROC_THREAD_ATTRIBUTE_LIST get() { return reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(memory_.data()); }
  /// `handles` must stay until the process has been started.
  void set(DWORD_PTR attribute, std::vector<HANDLE>& handles) {
    if (handles.empty()) return;
    if (UpdateProcThreadAttribute(get(), 0, attribute, handles.data(), handles.size() * sizeof(HANDLE), nullptr,
                                  nullptr) == 0)
      fail_system("prepare", "a process");
  }

 private:
  std::vector<char> memory_;
};

Handle inheritable_copy(HANDLE handle) {
  HANDLE copy = nullptr;
  if (handle != nullptr &&
      DuplicateHandle(GetCurrentProcess(), handle, GetCurrentProcess(), &copy, 0, TRUE, DUPLICATE_SAME_ACCESS) == 0)
    fail_system("prepare", "a process");
  return Handle(copy);
}

/// A backslash is plain unless a quote follows it, or its run.
std::string quote_argument(std::string_view argument) {
  if (!argument.empty() && argument.find_first_of(" \t\n\"") == std::string_view::npos) return std::string(argument);
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char c : argument) {
    if (c == '"') text.append(backslashes + 1, '\\');
    backslashes = c == '\\' ? backslashes + 1 : 0;
    text += c;
  }
  return text.append(backslashes, '\\') + '"';
}

}  // namespace

std::string command_line(const std::vector<std::string>& command) {
  std::vector<std::string> words;
  words.reserve(command.size());
  for (const std::string& argument : command) words.push_back(quote_argument(argument));
  return join(words, " ");
}

Handle spawn(const std::vector<std::string>& command, const SpawnOptions& options) {
  const std::string& name = command.at(0);
  if (!file_status(name)) fail(ErrorKind::kNotFound, "cannot run ", name, ": ", describe_error(ERROR_FILE_NOT_FOUND));

  std::array<Handle, 3> streams;
  std::vector<HANDLE> inherited;
  for (size_t i = 0; i < streams.size(); ++i) {
    streams[i] = inheritable_copy(options.streams[i]);
    if (streams[i]) inherited.push_back(streams[i].get());
  }
  std::vector<HANDLE> jobs;
  if (options.is_helper || options.job != nullptr) jobs.push_back(options.is_helper ? helpers_job() : options.job);
  StartAttributes attributes;
  attributes.set(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, inherited);
  attributes.set(kJobListAttribute, jobs);

  STARTUPINFOEXW start{};
  start.StartupInfo.cb = sizeof start;
  start.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  start.StartupInfo.hStdInput = streams[0].get();
  start.StartupInfo.hStdOutput = streams[1].get();
  start.StartupInfo.hStdError = streams[2].get();
  start.lpAttributeList = attributes.get();
  const std::wstring file = to_system_path(name);
  const std::wstring folder = options.is_helper ? to_system_path(temporary_folder()) : L"";
  std::vector<std::string> words = command;
  words[0] = replace_all(name, "/", "\\");  // A program may take a slash in its own path for the start of an option.
  std::wstring line = widen(command_line(words) + options.verbatim);
  const DWORD console = options.is_helper ? DETACHED_PROCESS : options.job != nullptr ? CREATE_NO_WINDOW : 0;
  PROCESS_INFORMATION started{};
  if (CreateProcessW(file.c_str(), line.data(), nullptr, nullptr, inherited.empty() ? FALSE : TRUE,
                     EXTENDED_STARTUPINFO_PRESENT | console, nullptr, folder.empty() ? nullptr : folder.c_str(),
                     &start.StartupInfo, &started) == 0)
    fail_system("run", name);
  CloseHandle(started.hThread);
  return Handle(started.hProcess);
}

}  // namespace kpk
