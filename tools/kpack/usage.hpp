#pragma once

// The subcommands' flags and help.

#include <functional>

#include "commands.hpp"

namespace CLI {
class App;
}

namespace kpk::tool {

using Action = std::function<int()>;

/// What every command takes. Each stands for a variable, which `run` passes on.
struct CommonFlags {
  std::string cache_dir;
  std::string jobs;
  bool quiet = false;
};

struct HelpCommand {
  std::vector<std::string> words;
  bool manual_page = false;
};

struct Commands {
  CommonFlags common;
  HelpCommand help;
  std::string shell;
  BuildCommand build;
  HeaderCommand header;
  WarmCommand warm;
  EmbedCommand embed;
  VerifyCommand verify;
  RunCommand run;
  EnvCommand env;
  RetargetCommand retarget;
  ExplainCommand explain;
  CheckCommand check;
  AuditCommand audit;
  ArchCommand arch;
  DoctorCommand doctor;
  InspectCommand inspect;
  CacheCommand cache;
  StatusCommand status;
};

/// Parsing then fills in one of the `commands`, and makes running it the `action`.
void describe_commands(CLI::App& app, Commands& commands, Action& action);

}  // namespace kpk::tool
