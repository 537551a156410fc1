#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/log.hpp"
#include "engine/admission.hpp"
#include "os/resources.hpp"
#include "progress/publisher.hpp"
#include "select/route.hpp"
#include "store/cache.hpp"
#include "store/remote_store.hpp"

namespace kpk {

constexpr unsigned kMostJobs = 1024;

/// Whether the adapter may split a module.
enum class Splitting { kAuto, kAlways, kNever };

/// Whether the adapter may answer a look-up with a deferred handle.
enum class Deferring { kAuto, kAlways, kNever };

/// Where nvPTXCompiler runs.
enum class Isolation { kAuto, kThread, kProcess };

/// Everything that a loader can be told. docs/reference.md describes the variables.
struct Settings {
  CacheOptions cache;
  bool cache_disabled = false;
  bool is_cache_disabled_by_cuda = false;  ///< Only because of CUDA_CACHE_DISABLE.
  RemoteOptions remote;
  Budget budget;
  Rules rules;  ///< The Loader adds the search for ptxas programs.
  std::string ptxas = "auto";
  /// How many guesses a look-up may cause. Empty leaves that to the Guesser.
  std::optional<unsigned> guesses;
  Splitting splitting = Splitting::kAuto;
  Deferring deferring = Deferring::kAuto;
  Isolation isolation = Isolation::kAuto;
  bool prefers_processes = false;  ///< What Isolation::kAuto means.
  ProgressStyle progress = ProgressStyle::kOff;
  std::string status_file;
  std::string metrics_file;
  std::string trace_file;
  /// For how long at most the adapter is not ready while its profile names code that it has not seen. Empty leaves that
  /// to AwaitedCode.
  std::optional<std::chrono::seconds> ready_timeout;
  std::vector<std::string> profiles;
  std::string record;
  LogLevel log_level = LogLevel::kOff;
  LogSink log_sink;
  /// About variables that were ignored, for the log.
  std::vector<std::string> warnings;
  /// The variables that were applied.
  std::vector<std::string> from_environment;

  /// Call it before setting anything of the cache's. Whoever does so wants one, whatever CUDA_CACHE_DISABLE says.
  void note_cache_setting();
  /// 0 keeps the default.
  void set_compile_memory(uint64_t bytes);

  /// What the tool starts from: a library is silent and starts no process, and a program of its own may.
  static Settings talkative();
};

Budget budget_for(const Resources& machine);

/// `defaults` with this machine's budget and the KPACK_ variables applied. A value that makes no sense is
/// ignored with a warning, since a typing error in a deployment must not stop the program.
Settings read_settings(Settings defaults = {});

/// Sets one setting by its variable's name, in any case and with or without "KPACK_". Throws, and names the choices.
void apply_setting(Settings& settings, std::string_view name, std::string_view value);

/// Each variable's name, with the value that is in force.
std::vector<std::pair<std::string, std::string>> describe_settings(const Settings& settings);

/// The variables that name files or folders and have been applied, with their paths made absolute.
std::vector<std::pair<std::string, std::string>> absolute_path_variables(const Settings& settings);

// These throw, and list the choices.
uint64_t require_size(std::string_view text);
uint64_t require_age(std::string_view text);

/// For an application, which unlike the tool shares its working set under its own name if it has been given none.
Settings with_own_program(Settings settings);

}  // namespace kpk
