#include "loader/settings.hpp"

#include <algorithm>
#include <array>

#include "support/files.hpp"
#include "support/process.hpp"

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
constexpr Names<Policy, 5> kPolicies{{{"auto", Policy::kAuto},
                                      {"exact", Policy::kExact},
                                      {"upgrade", Policy::kUpgrade},
                                      {"ptx", Policy::kPtx},
                                      {"no-compile", Policy::kNoCompile}}};
constexpr Names<std::optional<Compiler>, 3> kCompilers{
    {{"auto", std::nullopt}, {"nvptx", Compiler::kNvptx}, {"driver", Compiler::kDriver}}};
constexpr Names<Splitting, 3> kSplittings{
    {{"auto", Splitting::kAuto}, {"always", Splitting::kAlways}, {"never", Splitting::kNever}}};
constexpr Names<ProgressStyle, 3> kStyles{
    {{"auto", ProgressStyle::kAuto}, {"json", ProgressStyle::kJson}, {"off", ProgressStyle::kOff}}};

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

/// Relative paths are fixed now, since the program may change its folder later.
std::vector<std::string> parse_paths(std::string_view text) {
  std::vector<std::string> paths;
  for (const std::string_view path : split(text, ":")) paths.push_back(absolute_path(std::string(path)));
  return paths;
}

std::string default_cache_directory() {
  // The XDG specification has a relative path ignored.
  if (const auto xdg = environment_variable("XDG_CACHE_HOME"); xdg && xdg->starts_with('/')) return *xdg + "/kpack";
  const auto home = environment_variable("HOME");
  return home ? *home + "/.cache/kpack" : "";
}

}  // namespace

uint64_t require_size(std::string_view text) {
  return require(parse_size(text), text, "a size such as 500M, 10GiB or unlimited");
}

uint64_t require_age(std::string_view text) {
  return require(parse_age(text), text, "an age such as 12h, 90d or unlimited");
}

Policy parse_policy(std::string_view text) { return choose(text, kPolicies); }

std::optional<Compiler> parse_compiler(std::string_view text) { return choose(text, kCompilers); }

ProgressStyle parse_progress_style(std::string_view text) { return choose(text, kStyles); }

LogLevel require_log_level(std::string_view text) {
  return require(parse_log_level(text), text, "one of trace, debug, info, warn, error, critical, off");
}

Settings Settings::talkative() {
  Settings settings;
  settings.progress = ProgressStyle::kAuto;
  settings.log_level = LogLevel::kWarn;
  return settings;
}

Budget budget_for(const Resources& machine) {
  return {.jobs = machine.cpus,
          .memory = machine.memory / 2,  // The other half is the application's.
          .cpus = machine.cpus_in_mask,
          .jobs_beside_program = std::max(machine.cpus / 4, 1U)};
}

Settings read_settings(Settings defaults) {
  Settings s = std::move(defaults);
  s.budget = budget_for(available_resources());
  s.cache.directory = default_cache_directory();

  const auto read = [&](const char* name, const auto& apply) {
    try {
      const auto value = environment_variable(name);
      if (!value) return;
      apply(std::string(trim(*value)));
      s.from_environment.emplace_back(name);
    } catch (const Error& error) {
      s.warnings.push_back(cat("ignoring ", name, ": ", error.what()));
    }
  };
  using Text = const std::string&;
  read("KPACK_CACHE_DIR", [&](Text text) { s.cache.directory = absolute_path(text); });
  read("KPACK_CACHE_MAX_SIZE", [&](Text text) { s.cache.max_size = require_size(text); });
  read("KPACK_CACHE_MAX_AGE", [&](Text text) { s.cache.max_age = require_age(text); });
  read("KPACK_CACHE_DISABLE", [&](Text text) { s.cache_disabled = choose(text, kSwitches); });
  read("KPACK_CACHE_SHARED", [&](Text text) { s.cache.shared = choose(text, kSwitches); });
  read("KPACK_CACHE_SEED_DIRS", [&](Text text) { s.cache.seed_directories = parse_paths(text); });
  read("KPACK_REMOTE", [&](Text text) { s.remote.url = text; });
  read("KPACK_REMOTE_KEY_FILE", [&](Text text) { s.remote.key_file = absolute_path(text); });
  read("KPACK_REMOTE_UNSIGNED", [&](Text text) { s.remote.allow_unsigned = choose(text, kSwitches); });
  read("KPACK_REMOTE_READ_ONLY", [&](Text text) { s.remote.read_only = choose(text, kSwitches); });
  read("KPACK_REMOTE_TOKEN", [&](Text text) { s.remote.token = text; });
  read("KPACK_REMOTE_CA_FILE", [&](Text text) { s.remote.ca_file = absolute_path(text); });
  read("KPACK_REMOTE_EXPIRY", [&](Text text) { s.remote.expiry = require_age(text); });
  read("KPACK_REMOTE_TIMEOUT", [&](Text text) {
    constexpr uint64_t kHour = 3'600'000;
    const uint64_t number = parse_number(text).value_or(0);
    s.remote.timeout = std::chrono::milliseconds(require(
        number > 0 ? std::optional(std::min(number, kHour)) : std::nullopt, text, "a number of milliseconds above 0"));
  });
  read("KPACK_JOBS", [&](Text text) {
    if (const unsigned jobs = require_count(text); jobs > 0) s.budget.jobs = jobs;
  });
  read("KPACK_GUESSES", [&](Text text) { s.guesses = require_count(text); });
  read("KPACK_SPLIT", [&](Text text) { s.splitting = choose(text, kSplittings); });
  read("KPACK_COMPILE_MEMORY", [&](Text text) {
    if (const uint64_t memory = require_size(text); memory > 0) s.budget.memory = memory;
  });
  read("KPACK_POLICY", [&](Text text) { s.rules.policy = parse_policy(text); });
  read("KPACK_COMPILER", [&](Text text) { s.rules.compiler = parse_compiler(text); });
  read("KPACK_STATUS_FILE", [&](Text text) { s.status_file = absolute_path(text); });
  read("KPACK_RECORD", [&](Text text) { s.record = absolute_path(text); });
  read("KPACK_PROGRESS", [&](Text text) { s.progress = parse_progress_style(text); });
  read("KPACK_PROFILE", [&](Text text) { s.profiles = parse_paths(text); });
  read("KPACK_LOG", [&](Text text) { s.log_level = require_log_level(text); });
  return s;
}

std::vector<std::pair<std::string, std::string>> describe_settings(const Settings& s) {
  const auto size = [](uint64_t bytes) { return bytes == kUnlimited ? "unlimited" : format_size(bytes); };
  const auto text = [](const std::string& value) { return value.empty() ? "none" : value; };
  const auto age = [](uint64_t seconds) {
    constexpr uint64_t kDay = 86400;
    if (seconds == kUnlimited) return std::string("unlimited");
    return seconds % kDay == 0 ? cat(seconds / kDay, 'd') : cat(seconds, 's');
  };
  return {
      {"KPACK_CACHE_DIR", text(s.cache.directory)},
      {"KPACK_CACHE_MAX_SIZE", size(s.cache.max_size)},
      {"KPACK_CACHE_MAX_AGE", age(s.cache.max_age)},
      {"KPACK_CACHE_DISABLE", name_of(s.cache_disabled, kSwitches)},
      {"KPACK_CACHE_SHARED", name_of(s.cache.shared, kSwitches)},
      {"KPACK_CACHE_SEED_DIRS", text(join(s.cache.seed_directories, ":"))},
      {"KPACK_JOBS", cat(s.budget.jobs)},
      {"KPACK_COMPILE_MEMORY", size(s.budget.memory)},
      {"KPACK_GUESSES", cat(s.guesses)},
      {"KPACK_SPLIT", name_of(s.splitting, kSplittings)},
      {"KPACK_POLICY", name_of(s.rules.policy, kPolicies)},
      {"KPACK_COMPILER", name_of(s.rules.compiler, kCompilers)},
      {"KPACK_PROGRESS", name_of(s.progress, kStyles)},
      {"KPACK_STATUS_FILE", text(s.status_file)},
      {"KPACK_PROFILE", text(join(s.profiles, ":"))},
      {"KPACK_RECORD", text(s.record)},
      {"KPACK_LOG", log_level_name(s.log_level)},
      {"KPACK_REMOTE", s.remote.url.empty() ? "none" : s.remote.safe_name()},
      {"KPACK_REMOTE_KEY_FILE", text(s.remote.key_file)},
      {"KPACK_REMOTE_UNSIGNED", name_of(s.remote.allow_unsigned, kSwitches)},
      {"KPACK_REMOTE_READ_ONLY", name_of(s.remote.read_only, kSwitches)},
      {"KPACK_REMOTE_TOKEN", s.remote.token.empty() ? "none" : "(hidden)"},
      {"KPACK_REMOTE_CA_FILE", text(s.remote.ca_file)},
      {"KPACK_REMOTE_EXPIRY", age(s.remote.expiry)},
      {"KPACK_REMOTE_TIMEOUT", cat(s.remote.timeout.count())},
  };
}

}  // namespace kpk
