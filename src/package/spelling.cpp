#include "package/spelling.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "package/demangler.hpp"
#include "ptx/normalise.hpp"

namespace kpk {
namespace {

using Tokens = std::vector<std::string_view>;

std::string without_noise(std::string_view name) {
  name = trim(name);
  consume_prefix(name, "void ");
  return replace_all(name, "(anonymous namespace)::", "");
}

Tokens tokenise(std::string_view text) {
  Tokens tokens;
  for (size_t at = 0; at < text.size();) {
    size_t end = at + 1;
    while (is_word_char(text[at]) && end < text.size() && is_word_char(text[end])) ++end;
    if (text[at] != ' ' && text[at] != '\t') tokens.push_back(text.substr(at, end - at));
    at = end;
  }
  return tokens;
}

bool is_one_of(std::string_view token, std::string_view characters) {
  return token.size() == 1 && contains(characters, token);
}

/// The demangler writes "T const*".
void move_const_behind_types(Tokens& tokens) {
  for (size_t at = 1; at < tokens.size(); ++at) {
    if (tokens[at] != "const" || !is_one_of(tokens[at - 1], "<(,")) continue;
    int depth = 0;
    for (size_t i = at; i + 1 < tokens.size() && (depth > 0 || !is_one_of(tokens[i + 1], "*&,>)")); ++i) {
      depth += static_cast<int>(tokens[i + 1] == "<") - static_cast<int>(tokens[i + 1] == ">");
      std::swap(tokens[i], tokens[i + 1]);
    }
  }
}

std::string_view plain_token(std::string_view token) {
  if (token == "__half" || token == "__half2" || token.starts_with("__nv_bfloat16")) return token.substr(2);
  if (is_digit(token[0])) return token.substr(0, token.find_last_not_of("ulUL") + 1);
  return token;
}

/// Where the bracket opens that closes at the end of `text`; else the end.
size_t start_of_last_group(std::string_view text, char open, char close) {
  if (!text.ends_with(close)) return text.size();
  int depth = 0;
  for (size_t at = text.size(); at-- > 0;) {
    depth += static_cast<int>(text[at] == close) - static_cast<int>(text[at] == open);
    if (depth == 0) return at;
  }
  return text.size();
}

}  // namespace

std::string demangle(std::string_view name) {
  if (!name.starts_with("_Z")) return std::string(name);
  const std::optional<std::string> text = run_demangler(ptx::stable_name(name));
  return text ? replace_all(*text, "_INTERNAL::", "") : std::string(name);
}

std::string short_name(std::string_view name) {
  const std::string full = without_noise(demangle(name));
  return std::string(parts_of(full).qualified);
}

std::string comparable(std::string_view written) {
  const std::string text = without_noise(written);
  Tokens tokens = tokenise(text);
  move_const_behind_types(tokens);
  std::string out;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] == "int" && i > 0 && tokens[i - 1] == "unsigned") continue;
    if (!out.empty() && is_word_char(out.back()) && is_word_char(tokens[i][0])) out += ' ';
    out += plain_token(tokens[i]);
  }
  return out;
}

std::vector<std::string> items_in(std::string_view group) {
  std::vector<std::string> items;
  int depth = 0;
  for (size_t start = 1, at = 0; at < group.size(); ++at) {
    depth += static_cast<int>(contains("<([{", group.substr(at, 1))) -
             static_cast<int>(contains(">)]}", group.substr(at, 1)));
    if (depth != 0 && (depth != 1 || group[at] != ',')) continue;
    if (const std::string_view item = trim(group.substr(start, at - std::min(start, at))); !item.empty())
      items.emplace_back(item);
    start = at + 1;
  }
  return items;
}

NameParts parts_of(std::string_view name) {
  const std::string_view qualified = name.substr(0, start_of_last_group(name, '(', ')'));
  return {qualified, qualified.substr(0, start_of_last_group(qualified, '<', '>'))};
}

std::array<std::string_view, 2> name_keys(std::string_view name) {
  const NameParts parts = parts_of(name);
  const size_t scope = parts.template_name.rfind("::");
  const size_t start = scope == std::string_view::npos ? 0 : scope + 2;
  return {parts.qualified.substr(start), parts.template_name.substr(start)};
}

std::optional<std::string_view> query_key(std::string_view query) {
  if (parts_of(query).qualified.find_first_of("*?[") != std::string_view::npos) return std::nullopt;
  return name_keys(query)[0];
}

}  // namespace kpk
