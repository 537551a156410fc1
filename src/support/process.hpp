// This process's surroundings, and running others.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kpk {

/// Empty when the variable is unset or blank.
std::optional<std::string> environment_variable(const char* name);

int process_id();

/// The path of the running program.
std::string program_path();

struct ProcessResult {
  int status = 0;      ///< The exit status, or 128 plus the signal.
  std::string output;  ///< Standard output and standard error together.
};

/// Runs `command`, looked up on PATH, to its end. Throws if it cannot be started.
ProcessResult run_process(const std::vector<std::string>& command);

/// A shared library that stays loaded for the life of the process.
class SharedLibrary {
 public:
  /// Throws with the dynamic linker's reason.
  explicit SharedLibrary(const char* name);
  /// Null if the library has no such symbol.
  void* find(const char* symbol) const;

 private:
  void* handle_;
};

}  // namespace kpk
