#include "loader/settings.hpp"

#include <algorithm>
#include <initializer_list>

#include "support/files.hpp"
#include "support/process.hpp"
#include "support/resources.hpp"

namespace kpk {
namespace {

template <class Value>
Value require(std::optional<Value> value, std::string_view text, std::string_view expected) {
  if (!value) fail(ErrorKind::kInvalidArgument, '\'', printable(text, 100), "' is not ", expected);
  return *value;
}

template <class Value>
Value choose(std::string_view text, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::vector<std::string_view> names;
  for (const auto& [name, value] : choices) {
    if (replace_all(lower(trim(text)), "_", "-") == name) return value;
    names.push_back(name);
  }
  return require<Value>(std::nullopt, text, "one of " + join(names, ", "));
}

bool parse_switch(std::string_view text) {
  return choose<bool>(text, {{"1", true},
                             {"on", true},
                             {"true", true},
                             {"yes", true},
                             {"0", false},
                             {"off", false},
                             {"false", false},
                             {"no", false}});
}

uint64_t require_size(std::string_view text) {
  return require(parse_size(text), text, "a size such as 500M, 10GiB or unlimited");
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

Policy parse_policy(std::string_view text) {
  return choose<Policy>(
      text,
      {{"auto", Policy::kAuto}, {"exact", Policy::kExact}, {"ptx", Policy::kPtx}, {"no-compile", Policy::kNoCompile}});
}

ProgressStyle parse_progress_style(std::string_view text) {
  return choose<ProgressStyle>(
      text, {{"auto", ProgressStyle::kAuto}, {"json", ProgressStyle::kJson}, {"off", ProgressStyle::kOff}});
}

LogLevel require_log_level(std::string_view text) {
  return require(parse_log_level(text), text, "one of trace, debug, info, warn, error, critical, off");
}

Settings Settings::talkative() {
  Settings settings;
  settings.progress = ProgressStyle::kAuto;
  settings.log_level = LogLevel::kWarn;
  return settings;
}

Settings read_settings(Settings defaults) {
  Settings s = std::move(defaults);
  const Resources machine = available_resources();
  s.budget = {machine.cpus, machine.memory / 2};  // The other half is the application's.
  s.cache.directory = default_cache_directory();

  const auto read = [&](const char* name, const auto& apply) {
    try {
      if (const auto value = environment_variable(name)) apply(std::string(trim(*value)));
    } catch (const Error& error) {
      s.warnings.push_back(cat("ignoring ", name, ": ", error.what()));
    }
  };
  using Text = const std::string&;
  read("KPACK_CACHE_DIR", [&](Text text) { s.cache.directory = absolute_path(text); });
  read("KPACK_CACHE_MAX_SIZE", [&](Text text) { s.cache.max_size = require_size(text); });
  read("KPACK_CACHE_MAX_AGE",
       [&](Text text) { s.cache.max_age = require(parse_age(text), text, "an age such as 12h, 90d or unlimited"); });
  read("KPACK_CACHE_DISABLE", [&](Text text) { s.cache_disabled = parse_switch(text); });
  read("KPACK_CACHE_SHARED", [&](Text text) { s.cache.shared = parse_switch(text); });
  read("KPACK_CACHE_SEED_DIRS", [&](Text text) { s.cache.seed_directories = parse_paths(text); });
  read("KPACK_JOBS", [&](Text text) {
    const uint64_t jobs = require(parse_number(text), text, "a number of workers");
    if (jobs > 0) s.budget.jobs = static_cast<unsigned>(std::min<uint64_t>(jobs, kMostJobs));
  });
  read("KPACK_COMPILE_MEMORY", [&](Text text) {
    if (const uint64_t memory = require_size(text); memory > 0) s.budget.memory = memory;
  });
  read("KPACK_POLICY", [&](Text text) { s.policy = parse_policy(text); });
  read("KPACK_PROGRESS", [&](Text text) { s.progress = parse_progress_style(text); });
  read("KPACK_PROFILE", [&](Text text) { s.profiles = parse_paths(text); });
  read("KPACK_LOG", [&](Text text) { s.log_level = require_log_level(text); });
  return s;
}

}  // namespace kpk
