// One instruction or declaration in the body of a function.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ptx/cursor.hpp"

namespace kpk::ptx {

/// Its views point into clean text.
struct Statement {
  std::string_view opcode;     ///< "ld" in "ld.const.u32 %r1, [table+4];", and ".reg" in a declaration.
  std::string_view modifiers;  ///< ".const.u32".
  std::vector<std::string_view> operands;
  size_t begin = 0;  ///< The opcode's offset in the body.
  size_t end = 0;    ///< The offset after the semicolon.

  bool is_declaration() const { return opcode.starts_with('.'); }
  /// Whether `modifier` is one of its own, or the word that starts a declaration.
  bool has(std::string_view modifier) const;
  /// Empty if there are fewer.
  std::string_view operand(size_t index) const { return index < operands.size() ? operands[index] : ""; }
};

/// The statement around `offset`, without the braces, labels, line information and guard in front of it.
/// No string in `body` may hold a semicolon.
Statement statement_at(std::string_view body, size_t offset);

/// The statement whose opcode starts at `offset`.
Statement statement_from(std::string_view body, size_t offset);

/// Skips the rest of ".loc FILE LINE COLUMN [, function_name LABEL, inlined_at FILE LINE COLUMN]".
void skip_location(Cursor& in);

/// Every statement that has `modifier`.
std::vector<Statement> statements_with(std::string_view body, std::string_view modifier);

/// An operand that is a name and a constant offset: "%rd1", "table+4" or "[table+4]".
struct Address {
  std::string_view base;           ///< Empty if the operand has any other form.
  std::optional<uint64_t> offset;  ///< In bytes. Empty unless it is absent or a plain positive number.
};
Address read_address(std::string_view operand);

template <class Visit>
void visit_names(std::string_view text, const Visit& visit) {
  Cursor in(text);
  for (std::string_view token = in.next(); !token.empty(); token = in.next()) {
    if (is_name(token)) visit(token);
  }
}

}  // namespace kpk::ptx
