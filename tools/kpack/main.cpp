#include <kpack/kpack.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <iostream>

#include "compiler/nvptx_compiler.hpp"
#include "compiler/ptxas_program.hpp"
#include "compiler/worker_process.hpp"
#include "hints.hpp"
#include "loader/settings.hpp"
#include "nvrtc/worker.hpp"
#include "os/mapping.hpp"
#include "os/process.hpp"
#include "output.hpp"
#include "start_up.hpp"
#include "usage.hpp"

namespace kpk::tool {
namespace {

int report(const std::string& message, bool json, int status) {
  print_error(message);
  if (json) print_json({{"error", message}});
  return status;
}

using Arguments = std::vector<std::string>;

/// The first argument from `from` on that is neither an option nor the value of one.
Arguments::iterator next_word(const CLI::App& command, Arguments::iterator from, Arguments::iterator end) {
  for (; from != end && from->starts_with('-') && *from != "--"; ++from) {
    const CLI::Option* const option = command.get_option_no_throw(*from);
    if (option != nullptr && option->get_items_expected_max() > 0 && from + 1 != end) ++from;
  }
  return from;
}

/// Without "--", an option after the program's name is kpack's only if it is one of those that no program means.
void require_dashes_before_options(const CLI::App& run, Arguments::iterator first, Arguments::iterator end) {
  const auto program = next_word(run, first, end);
  const auto is_the_programs = [](const std::string& word) {
    const std::string name = word.substr(0, word.find('='));
    return word.size() > 1 && word[0] == '-' && name != "--profile" && name != "--record" && name != "--help" &&
           name != "-h";
  };
  if (std::none_of(program, end, is_the_programs)) return;
  fail(ErrorKind::kInvalidArgument, "put -- before a program that has options, as in: kpack run -- ",
       join(std::span(program, end), " "));
}

/// Takes away what follows "--" for the two commands that pass it on.
void split_off_passed(const CLI::App& app, Arguments& arguments, Commands& commands) {
  const auto dashes = std::ranges::find(arguments, "--");
  const auto name = next_word(app, arguments.begin(), dashes);
  if (name == dashes || (*name != "build" && *name != "run")) return;
  if (dashes != arguments.end()) {
    (*name == "build" ? commands.build.nvcc_flags : commands.run.command).assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  } else if (*name == "run") {
    require_dashes_before_options(find_command(app, {"run"}), name + 1, arguments.end());
  }
}

/// Unlike a variable's, a flag's bad value is an error.
void apply(const CommonFlags& flags) {
  Settings settings;
  apply_setting(settings, "jobs", flags.jobs);
  apply_setting(settings, "cache-dir", flags.cache_dir);
  if (!flags.jobs.empty()) set_environment_variable("KPACK_JOBS", flags.jobs);
  if (!flags.cache_dir.empty()) set_environment_variable("KPACK_CACHE_DIR", settings.cache.directory);
  if (!flags.quiet) return;
  be_quiet();
  for (const char* name : {"KPACK_LOG", "KPACK_PROGRESS"}) set_environment_variable(name, "off");
}

int run_tool(Arguments arguments) {
  CLI::App app("Ends the stall of a CUDA program on a GPU that it was not built for", "kpack");
  app.set_version_flag("-V,--version", cat("kpack ", kpk_version(), " (", describe_nvptx(), ')'));
  app.require_subcommand(0, 1);
  app.allow_windows_style_options(false);  // A path may start with a slash there too.
  Action action;
  Commands commands;
  describe_commands(app, commands, action);

  bool json = false;
  try {
    split_off_passed(app, arguments, commands);
    json = std::ranges::find(arguments, "--json") != arguments.end();
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    app.parse(arguments);
    apply(commands.common);
    if (!action) {
      std::cerr << app.help();
      return kBadUsage;
    }
    const int status = action();
    if (!std::cout.flush()) fail(ErrorKind::kIo, "cannot write to standard output");
    return status;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return report(cat(explain_unknown_word(app).value_or(error.what()), "\nAdd --help for the usage."), json,
                  kBadUsage);
  } catch (const ops::NothingRead& error) {
    print_errors(error.others);
    return report(error.what(), json, kFailure);
  } catch (const ops::NoCode& error) {
    return report(error.what(), json, kNoCode);
  } catch (const std::exception&) {
    const Error error = current_error();
    return report(error.what(), json, error.kind() == ErrorKind::kInvalidArgument ? kBadUsage : kFailure);
  }
}

[[gnu::section(KPK_WORKER_SECTION)]] constexpr char kWorkerMark[] = KPK_WORKER_MARK;

}  // namespace
}  // namespace kpk::tool

int main(int argc, char** argv) {
  try {
    std::vector<std::string> arguments = kpk::tool::start_up(argc, argv);
    // How kpack starts its own worker processes. It is not for users.
    if (arguments == std::vector<std::string>{"worker"})
      return kpk::serve_as_worker(kpk::tool::kWorkerMark, kpk::nvrtc::compiler_in_worker());
    kpk::exit_on_truncated_file();
    // For the Python package, whose host loses the exit status if it ignores SIGCHLD or reaps all its children.
    const bool prints_status = !arguments.empty() && arguments[0] == "--print-exit-status";
    if (prints_status) arguments.erase(arguments.begin());
    const int status = kpk::tool::run_tool(std::move(arguments));
    if (prints_status) std::cout << "exit status " << status << '\n';
    return status;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return kpk::tool::kFailure;
  }
}
