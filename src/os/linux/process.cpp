#include "os/process.hpp"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/linux/environment.hpp"
#include "os/linux/proc.hpp"

namespace kpk {
namespace {

std::atomic<int> exiting_process = 0;  // A child that is forked during exit is not exiting itself.

}  // namespace

std::vector<char*> argument_vector(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* const value = find_variable(name);
  if (value == nullptr || trim(value).empty()) return std::nullopt;
  return value;
}

void set_environment_variable(const char* name, const std::string& value) {
  if (setenv(name, value.c_str(), 1) != 0) throw std::bad_alloc();
}

std::optional<std::string> home_folder(const std::string& user) {
  if (user.empty()) return environment_variable("HOME");
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? std::optional<std::string>(found->pw_dir) : std::nullopt;
}

void replace_process(const std::vector<std::string>& command) {
  execvp(command.at(0).c_str(), argument_vector(command).data());
  const int code = errno;
  fail(code == ENOENT ? ErrorKind::kNotFound : ErrorKind::kIo, "cannot run ", command[0], ": ",
       std::generic_category().message(code));
}

int process_id() { return getpid(); }

std::string process_privileges() {
  std::array<uid_t, 3> users{};
  std::vector<gid_t> groups(3 + static_cast<size_t>(std::max(getgroups(0, nullptr), 0)));
  getresuid(users.data(), &users[1], &users[2]);
  getresgid(groups.data(), &groups[1], &groups[2]);
  std::string text = cat(getgroups(static_cast<int>(groups.size() - 3), groups.data() + 3));
  for (const uid_t user : users) text += cat(' ', user);
  for (const gid_t group : groups) text += cat(' ', group);
  return text;
}

void note_exit() { exiting_process = getpid(); }

bool is_process_exiting() { return exiting_process == getpid(); }

bool have_threads_been_killed() { return false; }

std::vector<std::string> process_fields(int process) {
  try {
    const std::string line = read_file(cat("/proc/", process, "/stat"));
    const std::vector<std::string_view> fields = split(std::string_view(line).substr(line.rfind(')') + 1), " ");
    return {fields.begin(), fields.end()};
  } catch (const Error&) {
    return {};
  }
}

std::optional<uint64_t> process_start(int process) {
  constexpr size_t kStartField = 19;
  const std::vector<std::string> fields = process_fields(process);
  return fields.size() > kStartField && fields[0] != "Z" ? parse_number(fields[kStartField]) : std::nullopt;
}

std::string signal_name(int signal) {
  for (const auto& [number, name] : {std::pair(SIGKILL, "SIGKILL"),
                                     {SIGSEGV, "SIGSEGV"},
                                     {SIGFPE, "SIGFPE"},
                                     {SIGABRT, "SIGABRT"},
                                     {SIGBUS, "SIGBUS"},
                                     {SIGILL, "SIGILL"}}) {
    if (number == signal) return name;
  }
  return signal == 0 ? "cause unknown" : cat("signal ", signal);
}

std::string program_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::string program_identity() {
  std::string name(base_name(program_path()));
  if (!name.starts_with("python")) return name;
  try {
    const std::string line = read_file("/proc/self/cmdline");
    const std::vector<std::string_view> arguments = split(line, {"\0", 1});
    for (size_t i = 1; i < arguments.size(); ++i) {
      if (!arguments[i].starts_with('-')) return cat("python ", base_name(arguments[i]));
    }
  } catch (const Error&) {
    return name;
  }
  return name;
}

}  // namespace kpk
