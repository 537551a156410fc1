#include "ptx/statement.hpp"

namespace kpk::ptx {
namespace {

std::string_view read_opcode(Cursor& in) {
  for (;;) {
    const std::string_view token = in.next();
    if (token == ".loc") {
      skip_location(in);
    } else if (token == "@") {
      in.accept("!");
      in.next();
    } else if (token != "{" && token != "}" && !(is_name(token) && in.accept(":"))) {
      return token;
    }
  }
}

/// Skips words such as ".L2::128B" and ".align 8".
void skip_modifiers(Cursor& in, std::string_view previous) {
  for (Cursor ahead = in;; in = ahead) {
    const std::string_view token = ahead.next();
    if (token.empty() || (token[0] != '.' && token != ":" && previous != ":" && previous != ".align")) return;
    previous = token;
  }
}

}  // namespace

void skip_location(Cursor& in) {
  constexpr int kPositionTokens = 3;
  constexpr int kInliningTokens = 7;
  for (int i = 0; i < kPositionTokens; ++i) in.next();
  if (!in.accept(",")) return;
  for (int i = 0; i < kInliningTokens; ++i) in.next();
}

bool Statement::has(std::string_view modifier) const {
  for (size_t at = 0; (at = modifiers.find(modifier, at)) != std::string_view::npos; ++at) {
    const size_t after = at + modifier.size();
    const bool starts_word = modifier.starts_with('.') || at == 0 || !kGlueChars.has(modifiers[at - 1]);
    if (starts_word && (after == modifiers.size() || !kWordChars.has(modifiers[after]))) return true;
  }
  return opcode == modifier;
}

Statement statement_at(std::string_view body, size_t offset) {
  Statement statement = statement_from(body, body.rfind(';', offset) + 1);
  statement.end = std::max(statement.end, offset + 1);
  return statement;
}

Statement statement_from(std::string_view body, size_t offset) {
  Cursor in(body, offset);
  Statement statement{.opcode = read_opcode(in)};
  statement.begin = in.offset() - statement.opcode.size();
  const size_t modifiers = in.offset();
  skip_modifiers(in, statement.opcode);
  statement.modifiers = body.substr(modifiers, in.offset() - modifiers);

  size_t operand = in.skip_space();
  for (int depth = 0;;) {
    const size_t at = in.skip_space();
    const std::string_view token = in.next();
    const bool is_last = token.empty() || token == ";";
    if (is_last || (token == "," && depth == 0)) {
      statement.operands.push_back(trim(body.substr(operand, at - operand)));
      operand = in.offset();
    }
    if (is_last) break;
    if (token == "(" || token == "[" || token == "{") ++depth;
    if (token == ")" || token == "]" || token == "}") --depth;
  }
  statement.end = in.offset();
  return statement;
}

std::vector<Statement> statements_with(std::string_view body, std::string_view modifier) {
  std::vector<Statement> found;
  for (size_t at = 0; (at = find_text(body, modifier, at)) != std::string_view::npos;) {
    Statement statement = statement_at(body, at);
    at = statement.end;
    if (statement.has(modifier)) found.push_back(std::move(statement));
  }
  return found;
}

Address read_address(std::string_view operand) {
  Cursor in(operand);
  in.accept("[");
  const std::string_view base = in.next();
  if (!is_name(base)) return {};
  Address address{base, 0};
  if (in.accept("+") && !in.peek().empty() && is_digit(in.peek()[0])) address.offset = parse_decimal(in.next());
  in.accept("]");
  for (std::string_view token = in.next(); !token.empty(); token = in.next()) {
    if (!is_digit(token[0]) && !contains("+-[]", token)) return {};
    address.offset.reset();
  }
  return address;
}

}  // namespace kpk::ptx
