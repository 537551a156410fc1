// The subcommands. Each returns its exit status, and throws Error when it cannot do its job at all.
#pragma once

#include <string>
#include <vector>

#include "base/error.hpp"

namespace kpk::tool {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kBadUsage = 2;
constexpr int kNoCode = 3;
// As a shell has them.
constexpr int kCannotExecute = 126;
constexpr int kNoSuchProgram = 127;

/// There was no device code to look at, which a script may want to tell from a gap.
struct NoCode : Error {
  explicit NoCode(const std::string& message) : Error(ErrorKind::kFormat, message) {}
};

/// What a command is to look at.
struct Paths {
  std::vector<std::string> names;
  std::vector<std::string> excludes;  ///< Globs.
  bool no_libraries = false;
};

/// --device and --driver, as they were typed.
struct DeviceFlags {
  std::string devices;
  std::string driver;
};

struct BuildCommand {
  std::string output;
  std::string archs;
  std::vector<std::string> profiles;
  std::vector<std::string> minimum_ptx;
  std::vector<std::string> inputs;
  std::vector<std::string> nvcc_flags;
  int compression = 0;  ///< 0 for the default.
  bool fatbin = false;
  bool json = false;
};
int run(const BuildCommand& command);

struct InspectCommand {
  Paths paths;
  DeviceFlags device;
  bool kernels = false;
  bool json = false;
};
int run(const InspectCommand& command);

struct WarmCommand {
  Paths paths;
  DeviceFlags device;
  std::vector<std::string> kernels;
  std::vector<std::string> profiles;
  std::string seed;
  bool check = false;
  bool json = false;
};
int run(const WarmCommand& command);

struct RunCommand {
  std::vector<std::string> profiles;
  std::string record;
  std::vector<std::string> command;
};
/// Returns only if the program cannot be started.
int run(const RunCommand& command);

struct EnvCommand {
  std::vector<std::string> profiles;
  std::string record;
  bool json = false;
};
int run(const EnvCommand& command);

struct VerifyCommand {
  Paths paths;
  DeviceFlags device;
  bool json = false;
};
int run(const VerifyCommand& command);

struct ExplainCommand {
  Paths paths;
  DeviceFlags device;
  std::vector<std::string> profiles;
  bool is_long = false;
  bool json = false;
};
int run(const ExplainCommand& command);

struct CheckCommand {
  Paths paths;
  DeviceFlags device;
  std::string require;
  bool json = false;
};
int run(const CheckCommand& command);

struct AuditCommand {
  std::string file;
  std::vector<std::string> packages;
  bool json = false;
};
int run(const AuditCommand& command);

struct ArchCommand {
  std::vector<std::string> words;
  bool json = false;
};
int run(const ArchCommand& command);

struct DoctorCommand {
  DeviceFlags device;
  bool json = false;
};
int run(const DoctorCommand& command);

struct CacheCommand {
  enum class Action { kStats, kVerify, kPrune, kClear, kExport, kImport };
  Action action = Action::kStats;
  std::string file;
  std::string max_size;
  std::string max_age;
  bool json = false;
};
int run(const CacheCommand& command);

struct StatusCommand {
  std::string file;
  bool ready = false;
  unsigned expect = 1;
  bool json = false;
};
int run(const StatusCommand& command);

struct RetargetCommand {
  std::string input;
  std::string output;
  DeviceFlags device;
  std::string drop;
  bool allow_gaps = false;
  bool json = false;
};
int run(const RetargetCommand& command);

struct HeaderCommand {
  std::string file;
  std::string output;
  std::string windows_object;
  std::string name;
  std::vector<std::string> includes;
  std::vector<std::string> sources;
  std::vector<std::string> folders;
  std::vector<std::string> kernels;
};
int run(const HeaderCommand& command);

}  // namespace kpk::tool
