// The subcommands: their flags, and a function that calls an operation and prints its result.
// Each returns its exit status, and throws Error when it cannot do its job at all.
#pragma once

#include <string>
#include <vector>

#include "ops/audit.hpp"
#include "ops/build.hpp"
#include "ops/check.hpp"
#include "ops/embed.hpp"
#include "ops/explain.hpp"
#include "ops/header.hpp"
#include "ops/inspect.hpp"
#include "ops/retarget.hpp"
#include "ops/verify.hpp"
#include "ops/warm.hpp"

namespace kpk::tool {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kBadUsage = 2;
constexpr int kNoCode = 3;
// As a shell has them.
constexpr int kCannotExecute = 126;
constexpr int kNoSuchProgram = 127;

using ops::DeviceFlags;
using ops::Paths;

/// The KPACK_ variables, as the common flags have changed them.
inline Settings user_settings() { return read_settings(Settings::talkative()); }

struct BuildCommand : ops::BuildOptions {
  bool json = false;
};
int run(const BuildCommand& command);

struct InspectCommand : ops::InspectOptions {
  bool json = false;
};
int run(const InspectCommand& command);

struct WarmCommand : ops::WarmOptions {
  bool check = false;
  bool json = false;
};
int run(const WarmCommand& command);

struct EmbedCommand : ops::EmbedOptions {
  bool json = false;
};
int run(const EmbedCommand& command);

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

struct VerifyCommand : ops::VerifyOptions {
  bool json = false;
};
int run(const VerifyCommand& command);

struct ExplainCommand : ops::ExplainOptions {
  bool json = false;
};
int run(const ExplainCommand& command);

struct CheckCommand : ops::CheckOptions {
  bool json = false;
};
int run(const CheckCommand& command);

struct AuditCommand : ops::AuditOptions {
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

struct RetargetCommand : ops::RetargetOptions {
  bool json = false;
};
int run(const RetargetCommand& command);

using HeaderCommand = ops::HeaderOptions;
int run(const HeaderCommand& command);

}  // namespace kpk::tool
