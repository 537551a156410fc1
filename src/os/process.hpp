// This process: its environment, its identity and its end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kpk {

/// Empty when the variable is unset or blank.
std::optional<std::string> environment_variable(const char* name);

/// No other thread may be running.
void set_environment_variable(const char* name, const std::string& value);

/// Of that user, or with an empty name what the environment says.
std::optional<std::string> home_folder(const std::string& user);

int process_id();

/// Text that changes when the process changes its user or its groups.
std::string process_privileges();

/// For work that would otherwise hold up the end of the process. Neither takes a lock.
void note_exit();
bool is_process_exiting();

/// Windows kills a process's other threads before it runs the libraries' destructors. Those threads may have held any
/// lock, so from then on kpack must do nothing at all.
bool have_threads_been_killed();

/// "SIGSEGV", or "exception 0xC0000005". 0 stands for none that is known.
std::string signal_name(int signal);

/// When a process started, in the kernel's ticks, which tells it from a later one with its ID. Empty if it has
/// ended, or the system does not say.
std::optional<uint64_t> process_start(int process);

/// The path of the running program.
std::string program_path();

/// Tells one program from another, wherever it is installed: its file's name, and for Python also the script's.
std::string program_identity();

/// Turns this process into `command`, or throws. Windows cannot.
[[noreturn]] void replace_process(const std::vector<std::string>& command);

}  // namespace kpk
