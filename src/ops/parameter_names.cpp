#include "ops/parameter_names.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "os/files.hpp"
#include "package/spelling.hpp"

namespace kpk::ops {
namespace {

std::string without_comments(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const size_t end = rest.starts_with("//")   ? rest.find('\n')
                       : rest.starts_with("/*") ? std::min(rest.find("*/", 2), rest.size()) + 2
                                                : 0;
    out += end == 0 ? rest[0] : ' ';
    at += std::clamp<size_t>(end, 1, rest.size());
  }
  return out;
}

std::string_view last_word(std::string_view text) {
  text = trim(text);
  size_t start = text.size();
  while (start > 0 && is_word_char(text[start - 1])) --start;
  return text.substr(start);
}

/// From the bracket at the start of `text` to its match.
std::string_view first_group(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += static_cast<int>(text[at] == '(') - static_cast<int>(text[at] == ')');
    if (depth == 0) return text.substr(0, at + 1);
  }
  return text;
}

/// Empty for a parameter that has none, as in "const Params".
std::string name_in(std::string_view parameter) {
  parameter = trim(parameter.substr(0, parameter.find_first_of("=[")));
  const std::string_view name = last_word(parameter);
  const std::string_view before = trim(parameter.substr(0, parameter.size() - name.size()));
  const auto is_type = [](std::string_view word) {
    return word != "const" && word != "volatile" && word != "struct" && word != "enum" && word != "typename" &&
           word != "__grid_constant__";
  };
  const bool has_type =
      std::ranges::any_of(split(before, " \t\r\n"), is_type) && !before.ends_with("::") && !before.ends_with("...");
  // A word in capitals, or with two underscores, is probably a macro for a qualifier.
  const bool is_macro = name.starts_with("__") ||
                        (name.size() > 3 && std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; }));
  return has_type && is_identifier(name) && !is_built_in(name) && !is_macro ? std::string(name) : "";
}

}  // namespace

bool is_identifier(std::string_view word) {
  return !word.empty() && !is_digit(word[0]) && std::ranges::all_of(word, is_word_char);
}

bool is_built_in(std::string_view word) {
  static const std::set<std::string_view> words{"void",  "bool",     "char",     "short", "int",
                                                "long",  "signed",   "unsigned", "float", "double",
                                                "const", "volatile", "__int128", "true",  "false"};
  return words.contains(word);
}

ParameterNames::ParameterNames(const std::vector<std::string>& sources, std::vector<std::string> folders)
    : folders_(std::move(folders)) {
  for (const std::string& path : sources) read(path);
}

void ParameterNames::read(const std::string& path) {
  if (!read_.insert(real_path(path)).second) return;
  const std::string file = read_file(path);
  std::string converted;
  const std::string text = without_comments(decode_text(file, converted));
  constexpr std::string_view kMark = "__global__";
  for (size_t at = text.find(kMark); at != std::string::npos; at = text.find(kMark, at + 1))
    note_declaration(std::string_view(text).substr(at));

  std::vector<std::string> folders{parent_path(path)};
  folders.insert(folders.end(), folders_.begin(), folders_.end());
  for (const std::string_view line : split(text, "\n")) {
    const std::vector<std::string_view> parts = split(trim(line), "\"");
    if (parts.size() < 2 || join(split(parts[0], " \t"), "") != "#include") continue;
    const auto has_it = [&](const std::string& folder) {
      return file_status(cat(folder, '/', parts[1])).value_or(FileStatus{}).is_regular;
    };
    if (const auto found = std::ranges::find_if(folders, has_it); found != folders.end())
      read(cat(*found, '/', parts[1]));
  }
}

/// The parameters are the last group in brackets before the body. Earlier ones belong to attributes.
void ParameterNames::note_declaration(std::string_view text) {
  text = trim(text.substr(0, text.find_first_of("{;")));
  for (size_t at = text.find('('); at != std::string_view::npos;) {
    const std::string_view group = first_group(text.substr(at));
    const size_t next = text.find('(', at + group.size());
    if (next == std::string_view::npos) {
      std::vector<std::string> names;
      for (const std::string& parameter : items_in(group)) names.push_back(name_in(parameter));
      by_kernel_.emplace(last_word(text.substr(0, at)), std::move(names));
    }
    at = next;
  }
}

std::vector<std::string> ParameterNames::of(const std::string& kernel, std::ptrdiff_t count) const {
  std::vector<std::set<std::string>> seen(static_cast<size_t>(std::max<std::ptrdiff_t>(count, 0)));
  for (auto [each, end] = by_kernel_.equal_range(kernel); each != end; ++each) {
    if (count >= 0 && std::ssize(each->second) != count) continue;
    seen.resize(std::max(seen.size(), each->second.size()));
    for (size_t i = 0; i < each->second.size(); ++i) {
      if (!each->second[i].empty()) seen[i].insert(each->second[i]);
    }
  }
  std::vector<std::string> names;
  for (const std::set<std::string>& one : seen) names.push_back(one.size() == 1 ? *one.begin() : "");
  return names;
}

}  // namespace kpk::ops
