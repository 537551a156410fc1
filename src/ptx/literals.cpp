#include "ptx/literals.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>

namespace kpk::ptx {
namespace {

bool is_load(const Statement& statement) { return statement.opcode == "ld" || statement.opcode == "ldu"; }

/// The innermost braces around `offset`, from the opening one. Empty if they are too far apart to be one call's.
std::string_view enclosing_block(std::string_view body, size_t offset) {
  constexpr size_t kLongestCall = 4096;
  const size_t first = offset - std::min(offset, kLongestCall);
  size_t begin = offset;
  for (int depth = 1; depth > 0; depth += body[begin] == '}' ? 1 : body[begin] == '{' ? -1 : 0) {
    if (begin-- == first) return {};
  }
  size_t end = offset;
  for (int depth = 1; depth > 0; ++end) {
    if (end == std::min(body.size(), offset + kLongestCall)) return {};
    depth += body[end] == '{' ? 1 : body[end] == '}' ? -1 : 0;
  }
  return body.substr(begin, end - begin);
}

class EscapeAnalysis {
 public:
  EscapeAnalysis(const Item& function, const ModuleScope& scope) : function_(function), scope_(scope) {}

  NameSet run(const NameSet& literals) {
    const AddressFlow flow(function_, literals);
    if (!flow.is_complete()) return literals;
    std::vector<std::string_view> escaping(flow.shared_with_caller().begin(), flow.shared_with_caller().end());
    std::unordered_map<std::string_view, std::vector<std::string_view>> filled_from;
    visit_uses(flow, [&](const Statement& statement, size_t operand, std::string_view holder) {
      if (passes_on(statement, operand, holder)) {
        filled_from[statement.operand(0)].push_back(holder);
      } else if (!is_harmless_for_literal(statement, operand, holder)) {
        escaping.push_back(holder);
      }
    });

    NameSet reached;
    while (!escaping.empty()) {
      const std::string_view holder = escaping.back();
      escaping.pop_back();
      if (reached.insert(holder).second) std::ranges::copy(filled_from[holder], std::back_inserter(escaping));
    }
    std::erase_if(reached, [&](std::string_view name) { return !literals.contains(name); });
    return reached;
  }

 private:
  /// Calls `visit` for each holder in each operand of each instruction or initialiser.
  template <class Visit>
  static void visit_uses(const AddressFlow& flow, const Visit& visit) {
    for (const Statement& statement : flow.statements()) {
      for (size_t operand = 0; operand < statement.operands.size(); ++operand) {
        if (statement.is_declaration() && !contains(statement.operands[operand], "=")) continue;
        visit_names(statement.operands[operand], [&](std::string_view name) {
          if (flow.holds(name)) visit(statement, operand, name);
        });
      }
    }
  }

  static bool is_base(const Statement& statement, size_t operand, std::string_view holder) {
    return read_address(statement.operand(operand)).base == holder;
  }

  static bool passes_on(const Statement& statement, size_t operand, std::string_view holder) {
    return std::ranges::count(address_sources(statement), operand) > 0 && is_base(statement, operand, holder);
  }

  /// Whether `operand` is the arguments of a call of a function that only reads through them.
  bool is_reader_argument(const Statement& statement, size_t operand) const {
    const size_t callee = statement.operand(0).starts_with('(') ? 1 : 0;
    return statement.opcode == "call" && operand == callee + 1 && scope_.only_reads(statement.operand(callee));
  }

  /// Whether what `store` puts in a parameter goes only to a function that only reads. Compilers give every call's
  /// parameters the same names, so this looks at the block that declares this one.
  bool fills_reader_parameter(const Statement& store) const {
    const std::string_view parameter = read_address(store.operand(0)).base;
    const std::string_view block = enclosing_block(function_.body, store.begin);
    if (!store.has(".param") || parameter.empty() || block.empty()) return false;
    const AddressFlow flow({.text = block, .body = block}, {parameter});
    if (flow.statements().empty() || !flow.statements()[0].is_declaration()) return false;
    const std::string_view before = block.substr(1, flow.statements()[0].begin - 1);
    bool is_harmless = count_char(before, '{') == count_char(before, '}');
    visit_uses(flow, [&](const Statement& statement, size_t operand, std::string_view /*holder*/) {
      is_harmless =
          is_harmless && ((statement.opcode == "st" && operand == 0) || is_reader_argument(statement, operand));
    });
    return is_harmless;
  }

  /// Whether a use overwrites a register, or hands it to a function that only reads.
  bool is_harmless_for_any(const Statement& statement, size_t operand) const {
    if (operand == 0) return is_load(statement) || !address_sources(statement).empty();
    return is_reader_argument(statement, operand) ||
           (statement.opcode == "st" && operand == 1 && fills_reader_parameter(statement));
  }

  bool is_harmless_for_literal(const Statement& statement, size_t operand, std::string_view holder) {
    if (is_harmless_for_any(statement, operand)) return true;
    if (operand == 1 && is_load(statement)) return is_base(statement, operand, holder);
    return operand == 1 && statement.opcode == "st" &&
           private_frame().contains(read_address(statement.operand(0)).base);
  }

  /// printf's arguments travel in local memory. These are the names that certainly point into the function's local
  /// memory, provided that nothing but vprintf can ever read it. Otherwise there are none.
  const NameSet& private_frame() {
    if (!private_frame_) private_frame_ = find_private_frame();
    return *private_frame_;
  }

  NameSet find_private_frame() const {
    NameSet variables;
    for (const Statement& statement : statements_with(function_.body, ".local")) {
      if (is_load(statement)) return {};
      const std::string_view name = Cursor(statement.operand(0)).next();
      if (statement.is_declaration() && is_name(name) && !scope_.declares(name)) variables.insert(name);
    }
    const AddressFlow flow(function_, variables);
    bool is_private = flow.shared_with_caller().empty();
    visit_uses(flow, [&](const Statement& statement, size_t operand, std::string_view holder) {
      is_private = is_private && (passes_on(statement, operand, holder) || is_harmless_for_any(statement, operand) ||
                                  (statement.opcode == "st" && operand == 0));
    });
    return is_private ? flow.certain_holders() : NameSet();
  }

  const Item& function_;
  const ModuleScope& scope_;
  std::optional<NameSet> private_frame_;
};

}  // namespace

NameSet escaping_literals(const Item& function, const NameSet& literals, const ModuleScope& scope) {
  return EscapeAnalysis(function, scope).run(literals);
}

}  // namespace kpk::ptx
