#include "reference.hpp"

#include <kpack/kpack.h>

#include <CLI/CLI.hpp>

#include "arch/catalogue.hpp"
#include "hints.hpp"
#include "loader/settings.hpp"

namespace kpk::tool {
namespace {

/// The command itself first.
std::vector<const CLI::App*> all_commands(const CLI::App& command) {
  std::vector<const CLI::App*> all{&command};
  for (const CLI::App* const each : command.get_subcommands({}))
    std::ranges::move(all_commands(*each), std::back_inserter(all));
  return all;
}

/// "-o" and "--output". A positional argument has none.
std::vector<std::string> spellings(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back('-' + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

bool takes_value(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

/// "FILE", without what CLI11 adds for a validator.
std::string value_name(const CLI::Option& option) {
  const std::string name = option.get_type_name();
  return name.substr(0, name.find(':'));
}

/// The words to offer for an option's value. Empty for one that takes a file, or anything.
std::string choices_for(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (const size_t brace = type.find('{'); brace != std::string::npos)
    return replace_all(type.substr(brace + 1, type.find('}') - brace - 1), ",", " ");
  std::vector<std::string> archs;
  for (const ArchFacts& facts : known_archs()) archs.push_back(Arch{facts.number}.sm_name());
  return value_name(option) == "LIST" ? join(archs, " ") : "";
}

std::string roff(std::string_view text) { return "\\&" + replace_all(replace_all(text, "\\", "\\e"), "-", "\\-"); }

std::string roff_options(const CLI::App& command, bool with_common) {
  std::string text;
  for (const CLI::Option* const option : command.get_options()) {
    if (!with_common && (option->get_group() == kCommonOptions || option == command.get_help_ptr())) continue;
    text += cat(".TP\n\\fB", roff(join(spellings(*option), ", ")), "\\fR");
    if (takes_value(*option))
      text += cat(option->get_positional() ? "" : " ", "\\fI", roff(value_name(*option)), "\\fR");
    text += cat('\n', roff(option->get_description()), '\n');
  }
  return text;
}

std::string zsh_quoted(std::string_view text) { return cat('\'', replace_all(text, "'", "'\\''"), '\''); }

std::string zsh_function(const CLI::App& command) { return '_' + replace_all(full_name(command), " ", "_"); }

std::string zsh_action(const CLI::Option& option) {
  const std::string value = value_name(option);
  if (const std::string choices = choices_for(option); !choices.empty()) return cat(value, ":(", choices, ')');
  if (value == "DIR") return value + ":_files -/";
  return cat(value, ':', value == "FILE" || value == "PATH" || value == "HEADER" ? "_files" : " ");
}

std::string zsh_arguments(const CLI::App& command) {
  std::string text = "  _arguments -C";
  for (const CLI::Option* const option : command.get_options()) {
    std::string about = option->get_description();
    for (const char* special : {"[", "]", ":"}) about = replace_all(about, special, cat('\\', special));
    for (const std::string& name : spellings(*option))
      text += " \\\n    " +
              zsh_quoted(cat('*', name, '[', about, ']', takes_value(*option) ? ':' + zsh_action(*option) : ""));
    if (!option->get_positional()) continue;
    text +=
        " \\\n    " + zsh_quoted(value_name(*option) == "PROGRAM" ? "*::program:_normal" : "*:" + zsh_action(*option));
  }
  return text;
}

}  // namespace

std::string manual_page(const CLI::App& app) {
  std::string text =
      cat(".TH KPACK 1 \"\" \"kpack ", kpk_version(), "\"\n.SH NAME\nkpack \\- ", roff(app.get_description()),
          "\n.SH SYNOPSIS\n\\fBkpack\\fR [\\fIOPTION\\fR]... \\fICOMMAND\\fR [\\fIARGUMENT\\fR]...\n.SH OPTIONS\n",
          roff_options(app, true), ".SH COMMANDS\n");
  for (const CLI::App* const command : all_commands(app)) {
    if (command == &app) continue;
    text += cat(".SS ", full_name(*command), '\n', roff(command->get_description()), ".\n",
                roff_options(*command, false), ".PP\n.nf\n");
    const std::string examples = command->get_footer();
    for (const std::string_view line : split(examples, "\n")) text += roff(line) + '\n';
    text += ".fi\n";
  }
  std::vector<std::string> variables;
  for (const auto& setting : describe_settings({})) variables.push_back(setting.first);
  return cat(
      text, ".SH ENVIRONMENT\n.na\n.nh\n", join(variables, ",\n"),
      ".\n.PP\n\\fBkpack doctor\\fR shows their values, and reference.md describes them.\n"
      ".SH EXIT STATUS\n0 for success, 1 if the job failed, 2 for bad usage and 3 if there was no CUDA code to look "
      "at.\n"
      "\\fBkpack run\\fR ends with the program's status, 127 if there is no such program, or 126 if it cannot be run.\n"
      ".SH SEE ALSO\nThe pages in share/doc/kpack, under the prefix that kpack is installed in.");
}

std::string bash_completion(const CLI::App& app) {
  std::vector<std::string> paths;
  std::string words;
  std::string values;
  for (const CLI::App* const command : all_commands(app)) {
    const std::string name = full_name(*command);
    paths.push_back(cat('"', name, '"'));
    std::vector<std::string> options;
    std::vector<std::string> others;
    for (const CLI::App* const each : command->get_subcommands({})) others.push_back(each->get_name());
    for (const CLI::Option* const option : command->get_options()) {
      if (option->get_positional()) others.push_back(choices_for(*option));
      for (const std::string& spelling : spellings(*option)) {
        options.push_back(spelling);
        if (takes_value(*option))
          values += cat("    \"", name, ' ', spelling, "\") words=\"", choices_for(*option), "\" ;;\n");
      }
    }
    words += cat("    \"", name, "\") options=\"", join(options, " "), "\" words=\"", join(others, " "), "\" ;;\n");
  }
  return cat(R"(_kpack() {
  local current=${COMP_WORDS[COMP_CWORD]} command=kpack options words word
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word != -- ]] || return 0
    case "$command $word" in )",
             join(paths, "|"), R"() command+=" $word" ;; esac
  done
  case $command in
)",
             words, R"(  esac
  case "$command ${COMP_WORDS[COMP_CWORD-1]}" in
)",
             values, R"(  esac
  [[ $current != -* ]] || words=$options
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _kpack kpack)");
}

std::string zsh_completion(const CLI::App& app) {
  std::string text = "#compdef kpack\n";
  for (const CLI::App* const command : all_commands(app)) {
    text +=
        cat('\n', zsh_function(*command), "() {\n  local curcontext=$curcontext state line\n", zsh_arguments(*command));
    std::string listed;
    for (const CLI::App* const each : command->get_subcommands({}))
      listed += "\n    " + zsh_quoted(cat(each->get_name(), ':', each->get_description()));
    if (!listed.empty()) {
      text += cat(" \\\n    ':command:->command' '*::argument:->argument'\n  local commands=(", listed, R"()
  case $state in
    command) _describe command commands ;;
    argument) (( $+functions[)",
                  zsh_function(*command), "_$words[1]] )) && ", zsh_function(*command), "_$words[1] ;;\n  esac");
    }
    text += "\n}\n";
  }
  return text + "\nif [[ $funcstack[1] == _kpack ]]; then _kpack \"$@\"; else compdef _kpack kpack; fi";
}

}  // namespace kpk::tool
