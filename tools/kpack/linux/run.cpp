#include <algorithm>

#include "commands.hpp"
#include "ops/adapter_library.hpp"
#include "ops/shell.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "os/terminal.hpp"
#include "output.hpp"
#include "package/profile.hpp"

namespace kpk::tool {
namespace {

void append_to_variable(const char* name, const std::string& item) {
  const std::optional<std::string> before = environment_variable(name);
  set_environment_variable(name, before ? cat(*before, ':', item) : item);
}

/// Lists in variables have no way to quote their separator.
std::string listable(const std::string& path) {
  std::string absolute = absolute_path(path);
  if (contains(absolute, ":"))
    fail(ErrorKind::kInvalidArgument, "cannot pass on ", absolute, ": move it to a path without a colon");
  return absolute;
}

void preload_adapter() {
  const std::string adapter = ops::require_adapter();
  // Other preloaded libraries keep their places, but a preloaded driver would take the calls first.
  const std::string before = environment_variable("LD_PRELOAD").value_or("");
  std::vector<std::string_view> libraries = split(before, ": ");
  const auto is_driver = [](std::string_view path) { return base_name(path).starts_with("libcuda.so"); };
  if (std::ranges::count(libraries, adapter) == 0)
    libraries.insert(std::ranges::find_if(libraries, is_driver), adapter);
  set_environment_variable("LD_PRELOAD", join(libraries, ":"));
}

/// gcc's AddressSanitizer refuses to start behind any preloaded library, in case that one defines malloc.
void allow_address_sanitizer() {
  const std::optional<std::string> options = environment_variable("ASAN_OPTIONS");
  if (contains(options.value_or(""), "verify_asan_link_order")) return;
  set_environment_variable("ASAN_OPTIONS", cat("verify_asan_link_order=0", options ? ':' + *options : ""));
}

/// The program could only warn, long after the user has stopped watching, so the files are checked here.
void pass_on_profiles(const RunCommand& command) {
  for (const std::string& path : command.profiles) {
    if (const auto status = file_status(path); status && !status->is_regular) {
      fail(ErrorKind::kInvalidArgument, "the profile ", path,
           " is not a regular file, which each process could read for itself");
    }
    // One file may be both, and then the first run makes it.
    if (path == command.record) append_to_file(path, 0, [](std::string_view) { return ""; });
    read_profiles({path});
    append_to_variable("KPACK_PROFILE", listable(path));
  }
  if (command.record.empty()) return;
  append_to_file(command.record, 0, [&](std::string_view contents) {
    with_context(command.record, [&] { return parse_profile(contents); });
    return "";
  });
  set_environment_variable("KPACK_RECORD", absolute_path(command.record));
}

/// The program may change its folder before it first uses CUDA, and so may its children. Returns the variables.
std::vector<std::string> make_paths_absolute() {
  std::vector<std::string> names;
  for (const auto& [name, value] : absolute_path_variables(read_settings())) {
    set_environment_variable(name.c_str(), value);
    names.push_back(name);
  }
  return names;
}

/// Returns the variables that hold paths.
std::vector<std::string> set_up_adapter(const RunCommand& command) {
  pass_on_profiles(command);
  preload_adapter();
  allow_address_sanitizer();
  return make_paths_absolute();
}

}  // namespace

int run(const EnvCommand& command) {
  std::vector<std::string> names = set_up_adapter({command.profiles, command.record});
  names.insert(names.begin(), {"LD_PRELOAD", "ASAN_OPTIONS", "KPACK_JOBS", "KPACK_LOG", "KPACK_PROGRESS"});
  Json json = Json::object();
  for (const std::string& name : names) {
    const std::optional<std::string> value = environment_variable(name.c_str());
    if (value) json[name] = *value;
    if (value && !command.json) print(cat("export ", name, '=', ops::shell_word(*value)));
  }
  if (command.json) print_json(json);
  return kSuccess;
}

int run(const RunCommand& command) {
  if (command.command.empty())
    fail(ErrorKind::kInvalidArgument, "name the program to run, as in: kpack run -- ./server --port 80");
  set_up_adapter(command);
  // By the time that the program loads kpack, one of its files will have taken the descriptor.
  if (!has_standard_error()) {
    for (const char* name : {"KPACK_LOG", "KPACK_PROGRESS"}) set_environment_variable(name, "off");
  }
  // The program takes this process's place, and so gets its signals and gives its exit status.
  try {
    replace_process(command.command);
  } catch (const Error& error) {
    const bool is_missing = error.kind() == ErrorKind::kNotFound;
    const std::string& name = command.command[0];
    const bool is_here = is_missing && !contains(name, "/") && file_status(name);
    print_error(cat(error.what(), is_here ? cat(". Write ./", name, " for the one in this folder") : ""));
    return is_missing ? kNoSuchProgram : kCannotExecute;
  }
}

}  // namespace kpk::tool
