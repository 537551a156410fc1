#include "loader/settings.hpp"

#include <algorithm>
#include <array>

#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace kpk {
namespace {

template <class Value>
Value require(std::optional<Value> value, std::string_view text, std::string_view expected) {
  if (!value) fail(ErrorKind::kInvalidArgument, '\'', printable(text, 100), "' is not ", expected);
  return *value;
}

template <class Value, size_t Count>
using Names = std::array<std::pair<std::string_view, Value>, Count>;

constexpr Names<bool, 8> kSwitches{{{"on", true},
                                    {"off", false},
                                    {"1", true},
                                    {"0", false},
                                    {"true", true},
                                    {"false", false},
                                    {"yes", true},
                                    {"no", false}}};
constexpr Names<Sharing, 9> kSharings{{{"on", Sharing::kEveryone},
                                       {"off", Sharing::kNobody},
                                       {"group", Sharing::kGroup},
                                       {"1", Sharing::kEveryone},
                                       {"0", Sharing::kNobody},
                                       {"true", Sharing::kEveryone},
                                       {"false", Sharing::kNobody},
                                       {"yes", Sharing::kEveryone},
                                       {"no", Sharing::kNobody}}};
constexpr Names<Policy, 5> kPolicies{{{"auto", Policy::kAuto},
                                      {"exact", Policy::kExact},
                                      {"upgrade", Policy::kUpgrade},
                                      {"ptx", Policy::kPtx},
                                      {"no-compile", Policy::kNoCompile}}};
constexpr Names<std::optional<CompilerKind>, 3> kCompilers{
    {{"auto", std::nullopt}, {"nvptx", CompilerKind::kNvptx}, {"driver", CompilerKind::kDriver}}};
constexpr Names<Splitting, 3> kSplittings{
    {{"auto", Splitting::kAuto}, {"always", Splitting::kAlways}, {"never", Splitting::kNever}}};
constexpr Names<Deferring, 3> kDeferrings{
    {{"auto", Deferring::kAuto}, {"always", Deferring::kAlways}, {"never", Deferring::kNever}}};
constexpr Names<Isolation, 3> kIsolations{
    {{"auto", Isolation::kAuto}, {"thread", Isolation::kThread}, {"process", Isolation::kProcess}}};
constexpr Names<ProgressStyle, 3> kStyles{
    {{"auto", ProgressStyle::kAuto}, {"json", ProgressStyle::kJson}, {"off", ProgressStyle::kOff}}};

/// A bare number is seconds.
std::optional<std::chrono::seconds> parse_ready_timeout(std::string_view text) {
  constexpr uint64_t kLongest = uint64_t{365} * 86400;
  if (lower(trim(text)) == "auto") return std::nullopt;
  return std::chrono::seconds(std::min(parse_number(text) ? *parse_number(text) : require_age(text), kLongest));
}

template <class Value, size_t Count>
Value choose(std::string_view text, const Names<Value, Count>& choices) {
  std::vector<std::string_view> names;
  for (const auto& [name, value] : choices) {
    if (replace_all(lower(trim(text)), "_", "-") == name) return value;
    names.push_back(name);
  }
  return require<Value>(std::nullopt, text, "one of " + join(names, ", "));
}

template <class Value, size_t Count>
std::string name_of(const Value& value, const Names<Value, Count>& choices) {
  return std::string(std::ranges::find(choices, value, &std::pair<std::string_view, Value>::second)->first);
}

unsigned require_count(std::string_view text) {
  return static_cast<unsigned>(std::min<uint64_t>(require(parse_number(text), text, "a number from 0 up"), kMostJobs));
}

/// A relative path is fixed now, since the program may change its folder later. No shell has expanded a "~" that comes
/// from quotes, a Dockerfile or a pod's manifest.
std::string parse_path(const std::string& text) {
  if (!text.starts_with('~')) return absolute_path(text);
  const size_t slash = std::min(text.find_first_of(kPathSeparators), text.size());
  const std::optional<std::string> home = home_folder(text.substr(1, slash - 1));
  return require(home, text, "a path, since that home folder is not known; write it in full") + text.substr(slash);
}

std::vector<std::string> parse_paths(std::string_view text) {
  std::vector<std::string> paths;
  for (const std::string_view path : split(text, kListSeparator)) paths.push_back(parse_path(std::string(path)));
  return paths;
}

std::string parse_program(const std::string& text) {
  if (lower(text) == "auto" || lower(text) == "none") return lower(text);
  return has_folder(text) ? parse_path(text) : text;
}

LogLevel require_log_level(std::string_view text) {
  return require(parse_log_level(text), text, "one of trace, debug, info, warn, error, critical, off");
}

std::chrono::milliseconds require_timeout(std::string_view text) {
  constexpr uint64_t kHour = 3'600'000;
  const uint64_t number = parse_number(text).value_or(0);
  return std::chrono::milliseconds(require(number > 0 ? std::optional(std::min(number, kHour)) : std::nullopt, text,
                                           "a number of milliseconds above 0"));
}

template <class Number>
Number unless_zero(Number given, Number usual) {
  return given > 0 ? given : usual;
}

std::string or_none(const std::string& value) { return value.empty() ? "none" : value; }

std::string show_size(uint64_t bytes) { return bytes == kUnlimited ? "unlimited" : format_size(bytes); }

std::string show_age(uint64_t seconds) {
  constexpr uint64_t kDay = 86400;
  if (seconds == kUnlimited) return "unlimited";
  return seconds % kDay == 0 ? cat(seconds / kDay, 'd') : cat(seconds, 's');
}

struct Setting {
  const char* variable;
  void (*apply)(Settings& s, const std::string& text);
  std::string (*show)(const Settings& s);
  bool holds_paths = false;

  /// After an error, nothing has changed.
  void apply_to(Settings& settings, std::string_view text) const {
    Settings changed = settings;
    if (std::string_view(variable).starts_with("KPACK_CACHE_")) changed.note_cache_setting();
    apply(changed, std::string(trim(text)));
    settings = std::move(changed);
  }
};

constexpr Setting with_paths(Setting setting) {
  setting.holds_paths = true;
  return setting;
}

std::optional<unsigned> count_or_auto(std::string_view text) {
  return lower(trim(text)) == "auto" ? std::nullopt : std::optional(require_count(text));
}

// The one list of settings, for the variables, the API and `kpack doctor`.
#define KPK_SETTING(name, assignment, shown)                                 \
  Setting {                                                                  \
    "KPACK_" name, [](Settings& s, const std::string& text) { assignment; }, \
        [](const Settings& s) -> std::string { return shown; }               \
  }
#define KPK_PATH_SETTING(name, assignment, shown) with_paths(KPK_SETTING(name, assignment, shown))
constexpr std::array kSettings{
    KPK_PATH_SETTING("CACHE_DIR", s.cache.directory = parse_path(text), or_none(s.cache.directory)),
    KPK_SETTING("CACHE_MAX_SIZE", s.cache.max_size = require_size(text), show_size(s.cache.max_size)),
    KPK_SETTING("CACHE_MAX_AGE", s.cache.max_age = require_age(text), show_age(s.cache.max_age)),
    KPK_SETTING("CACHE_DISABLE", s.cache_disabled = choose(text, kSwitches), name_of(s.cache_disabled, kSwitches)),
    KPK_SETTING("CACHE_SHARED", s.cache.shared = choose(text, kSharings), name_of(s.cache.shared, kSharings)),
    KPK_PATH_SETTING("CACHE_SEED_DIRS", s.cache.seed_directories = parse_paths(text),
                     or_none(join(s.cache.seed_directories, kListSeparator))),
    KPK_SETTING("JOBS", s.budget.jobs = unless_zero(require_count(text), s.budget.jobs), cat(s.budget.jobs)),
    KPK_SETTING("COMPILE_MEMORY", s.set_compile_memory(require_size(text)), show_size(s.budget.memory)),
    KPK_SETTING("ISOLATION", s.isolation = choose(text, kIsolations), name_of(s.isolation, kIsolations)),
    KPK_SETTING("GUESSES", s.guesses = count_or_auto(text), s.guesses ? cat(*s.guesses) : "auto"),
    KPK_SETTING("SPLIT", s.splitting = choose(text, kSplittings), name_of(s.splitting, kSplittings)),
    KPK_SETTING("DEFER", s.deferring = choose(text, kDeferrings), name_of(s.deferring, kDeferrings)),
    KPK_SETTING("POLICY", s.rules.policy = choose(text, kPolicies), name_of(s.rules.policy, kPolicies)),
    KPK_SETTING("COMPILER", s.rules.compiler = choose(text, kCompilers), name_of(s.rules.compiler, kCompilers)),
    KPK_PATH_SETTING("PTXAS", s.ptxas = parse_program(text), s.ptxas),
    KPK_SETTING("PROGRESS", s.progress = choose(text, kStyles), name_of(s.progress, kStyles)),
    KPK_PATH_SETTING("STATUS_FILE", s.status_file = parse_path(text), or_none(s.status_file)),
    KPK_PATH_SETTING("METRICS_FILE", s.metrics_file = parse_path(text), or_none(s.metrics_file)),
    KPK_PATH_SETTING("TRACE", s.trace_file = parse_path(text), or_none(s.trace_file)),
    KPK_SETTING("READY_TIMEOUT", s.ready_timeout = parse_ready_timeout(text),
                s.ready_timeout ? show_age(static_cast<uint64_t>(s.ready_timeout->count())) : "auto"),
    KPK_PATH_SETTING("PROFILE", s.profiles = parse_paths(text), or_none(join(s.profiles, kListSeparator))),
    KPK_PATH_SETTING("RECORD", s.record = parse_path(text), or_none(s.record)),
    KPK_SETTING("LOG", s.log_level = require_log_level(text), log_level_name(s.log_level)),
    KPK_SETTING("REMOTE", s.remote.url = text, s.remote.url.empty() ? "none" : s.remote.safe_name()),
    KPK_PATH_SETTING("REMOTE_KEY_FILE", s.remote.key_file = parse_path(text), or_none(s.remote.key_file)),
    KPK_SETTING("REMOTE_UNSIGNED", s.remote.allow_unsigned = choose(text, kSwitches),
                name_of(s.remote.allow_unsigned, kSwitches)),
    KPK_SETTING("REMOTE_READ_ONLY", s.remote.read_only = choose(text, kSwitches),
                name_of(s.remote.read_only, kSwitches)),
    KPK_SETTING("REMOTE_TOKEN", s.remote.token = text, or_none(s.remote.token.empty() ? "" : "(hidden)")),
    KPK_PATH_SETTING("REMOTE_CA_FILE", s.remote.ca_file = parse_path(text), or_none(s.remote.ca_file)),
    KPK_SETTING("REMOTE_PROGRAM", s.remote.program = text,
                s.remote.program.empty() ? "its own name" : s.remote.program),
    KPK_SETTING("REMOTE_EXPIRY", s.remote.expiry = require_age(text), show_age(s.remote.expiry)),
    KPK_SETTING("REMOTE_TIMEOUT", s.remote.timeout = require_timeout(text), cat(s.remote.timeout.count())),
};
#undef KPK_PATH_SETTING
#undef KPK_SETTING

}  // namespace

uint64_t require_size(std::string_view text) {
  return require(parse_size(text), text, "a size such as 500M, 10GiB or unlimited");
}

uint64_t require_age(std::string_view text) {
  return require(parse_age(text), text, "an age such as 12h, 90d or unlimited");
}

void Settings::note_cache_setting() {
  if (std::exchange(is_cache_disabled_by_cuda, false)) cache_disabled = false;
}

void Settings::set_compile_memory(uint64_t bytes) {
  if (bytes == 0) return;
  budget.memory = bytes;
  budget.follows_free_memory = false;
}

Settings Settings::talkative() {
  Settings settings;
  settings.progress = ProgressStyle::kAuto;
  settings.log_level = LogLevel::kWarn;
  settings.prefers_processes = true;
  return settings;
}

Budget budget_for(const Resources& machine) {
  return {.jobs = machine.cpus,
          .memory = machine.memory / 2,  // The other half is the application's.
          .cpus = machine.cpus_in_mask,
          .jobs_beside_program = std::max(machine.cpus / 4, 1U),
          .follows_free_memory = true};
}

Settings read_settings(Settings defaults) {
  Settings s = std::move(defaults);
  s.budget = budget_for(available_resources());
  s.cache.directory = default_cache_directory();
  s.is_cache_disabled_by_cuda =
      parse_number(trim(environment_variable("CUDA_CACHE_DISABLE").value_or(""))).value_or(0) != 0;
  s.cache_disabled = s.cache_disabled || s.is_cache_disabled_by_cuda;

  for (const Setting& setting : kSettings) {
    try {
      const std::optional<std::string> value = environment_variable(setting.variable);
      if (!value) continue;
      setting.apply_to(s, *value);
      s.from_environment.emplace_back(setting.variable);
    } catch (const Error& error) {
      s.warnings.push_back(cat("ignoring ", setting.variable, ": ", error.what()));
    }
  }
  return s;
}

void apply_setting(Settings& settings, std::string_view name, std::string_view value) {
  const std::string given = replace_all(lower(trim(name)), "-", "_");
  std::vector<std::string> names;
  for (const Setting& setting : kSettings) {
    const std::string variable = lower(setting.variable);
    if (given == variable || given == names.emplace_back(variable.substr(variable.find('_') + 1))) {
      // As with a variable, an empty value leaves the setting as it is.
      if (!trim(value).empty()) with_context(given, [&] { setting.apply_to(settings, value); });
      return;
    }
  }
  fail(ErrorKind::kInvalidArgument, "there is no setting '", printable(name, 100), "'; there are ", join(names, ", "));
}

std::vector<std::pair<std::string, std::string>> describe_settings(const Settings& settings) {
  std::vector<std::pair<std::string, std::string>> values;
  for (const Setting& setting : kSettings) values.emplace_back(setting.variable, setting.show(settings));
  return values;
}

std::vector<std::pair<std::string, std::string>> absolute_path_variables(const Settings& settings) {
  std::vector<std::pair<std::string, std::string>> variables;
  for (const Setting& setting : kSettings) {
    if (setting.holds_paths && std::ranges::count(settings.from_environment, setting.variable) > 0)
      variables.emplace_back(setting.variable, setting.show(settings));
  }
  return variables;
}

Settings with_own_program(Settings settings) {
  if (!settings.remote.url.empty() && settings.remote.program.empty()) settings.remote.program = program_identity();
  return settings;
}

}  // namespace kpk
