#include "hints.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.hpp"

namespace kpk::tool {
namespace {

/// " Did you mean 'stats'?", or nothing if no choice is close.
std::string suggest(const std::string& word, const std::vector<std::string>& choices) {
  const auto distance = [plain = lower(word)](const std::string& choice) {
    return plain.size() > 2 && choice.starts_with(plain) ? 0 : edit_distance(plain, choice);
  };
  const auto best = std::ranges::min_element(choices, {}, distance);
  const bool is_close = best != choices.end() && distance(*best) <= std::max<size_t>(2, word.size() / 3);
  return is_close ? cat(" Did you mean '", *best, "'?") : "";
}

std::string describe_unknown_command(const CLI::App& parent, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* const command : parent.get_subcommands({})) names.push_back(command->get_name());
  const std::string suggestion = suggest(word, names);
  return cat('\'', full_name(parent), "' has no command '", printable(word), "'.",
             suggestion.empty() && !names.empty() ? cat(" It has ", join(names, ", "), '.') : suggestion);
}

std::string describe_unknown_option(const CLI::App& command, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::Option* const option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  const std::string name = word.substr(0, word.find('='));
  return cat('\'', full_name(command), "' has no option '", printable(name), "'.", suggest(name, names));
}

}  // namespace

const CLI::App& find_command(const CLI::App& app, const std::vector<std::string>& words) {
  const CLI::App* command = &app;
  for (const std::string& word : words) {
    const auto found = command->get_subcommands([&](const CLI::App* each) { return each->get_name() == word; });
    if (found.empty()) fail(ErrorKind::kInvalidArgument, describe_unknown_command(*command, word));
    command = found[0];
  }
  return *command;
}

std::string full_name(const CLI::App& command) {
  const CLI::App* const parent = command.get_parent();
  return parent != nullptr ? cat(full_name(*parent), ' ', command.get_name()) : command.get_name();
}

std::optional<std::string> explain_unknown_word(const CLI::App& app) {
  for (const std::string& word : app.remaining()) {
    if (word.size() > 1 && word[0] == '-' && word != "--") return describe_unknown_option(app, word);
    if (!app.get_subcommands({}).empty()) return describe_unknown_command(app, word);
  }
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return chosen.empty() ? std::nullopt : explain_unknown_word(*chosen[0]);
}

}  // namespace kpk::tool
