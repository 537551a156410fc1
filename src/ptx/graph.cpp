#include "ptx/graph.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ptx/constants.hpp"
#include "ptx/cursor.hpp"
#include "ptx/literals.hpp"
#include "ptx/normalise.hpp"

namespace kpk::ptx {
namespace {

using Kind = Item::Kind;

bool is_code(Kind kind) { return kind == Kind::kKernel || kind == Kind::kFunction || kind == Kind::kExternFunction; }

/// Whether the word from `start` to `end` is part of an instruction's name, as "add" is in "add.s32" even
/// if a kernel has that name. In doubt it is not, which can only make a unit bigger.
bool is_opcode(std::string_view body, size_t start, size_t end) {
  const std::string_view before = trim(body.substr(0, start));
  if (before.ends_with(';') || before.ends_with('}') || before.ends_with("::")) return true;
  if (end == body.size() || body[end] != '.') return false;
  const bool selects_vector_element = word_end(body, end) - end == 2;
  return !selects_vector_element;
}

/// Whether what stands at `start` is the callee in "call (results), callee".
bool is_callee(std::string_view body, size_t start) {
  std::string_view before = trim(body.substr(0, start));
  if (before.ends_with(',')) {
    before = trim(before.substr(0, before.size() - 1));
    if (!before.ends_with(')')) return false;
    // A call's results are a few names, and looking further back could take quadratic time.
    constexpr size_t kLongestResults = 1024;
    before.remove_prefix(before.size() - std::min(before.size(), kLongestResults));
    before = trim(before.substr(0, before.rfind('(')));
  }
  constexpr size_t kLongerThanAnyCall = 16;
  before.remove_prefix(before.size() - std::min(before.size(), kLongerThanAnyCall));
  const std::string_view opcode = before.substr(before.find_last_of(" \n;{}:") + 1);
  return opcode == "call" || opcode == "call.uni";
}

class GraphBuilder {
 public:
  GraphBuilder(const Outline& outline, Scope scope) : outline_(outline), scope_(scope) {}

  Graph run() && {
    graph_.reason = outline_.reason;
    graph_.can_renumber = outline_.reason.empty();
    for (uint32_t i = 0; i < outline_.items.size(); ++i) declare(i);
    last_user_.assign(graph_.symbols.size(), UINT32_MAX);
    for (user_ = 0; user_ < graph_.symbols.size(); ++user_) scan_symbol();
    if (graph_.reason.empty()) {
      find_escaping_literals();
      if (scope_ == Scope::kModule) find_readers_of_any_constant();
    }
    return std::move(graph_);
  }

 private:
  void scan_symbol() {
    Symbol& symbol = user();
    for (const uint32_t index : symbol.items) {
      const Item& item = outline_.items[index];
      scan_body(item.body);
      // It changes how the compiler represents every address in constant memory.
      if (is_code(item.kind) && find_text(item.signature(), ".const") != std::string_view::npos)
        keep_whole("has a parameter that points to constant memory");
    }
    if (symbol.kind != Kind::kVariable) return;
    const Item& item = definition(symbol);
    symbol.is_constant = item.constant;
    symbol.is_literal = is_literal_name(symbol.name) && item.is_byte_array && symbol.has_body && symbol.uses.empty() &&
                        !item.visible && !item.constant;
    symbol.has_state = !symbol.is_literal;
  }

  const Item& definition(const Symbol& symbol) const {
    const auto has_body = [&](uint32_t index) { return !outline_.items[index].body.empty(); };
    const auto found = std::ranges::find_if(symbol.items, has_body);
    return outline_.items[found != symbol.items.end() ? *found : symbol.items[0]];
  }

  void find_escaping_literals() {
    const ModuleScope scope{
        .declares = [&](std::string_view name) { return by_name_.contains(name); },
        .only_reads =
            [&](std::string_view name) {
              const auto found = by_name_.find(name);
              return (name == "vprintf" || name == "__assertfail") && found != by_name_.end() &&
                     !graph_.symbols[found->second].has_body;
            },
    };
    for (const Symbol& symbol : graph_.symbols) {
      NameSet literals;
      for (const uint32_t used : symbol.uses) {
        if (graph_.symbols[used].is_literal) literals.insert(graph_.symbols[used].name);
      }
      if (literals.empty()) continue;
      // An initialiser stores the address where any kernel can get at it.
      if (is_code(symbol.kind)) literals = escaping_literals(definition(symbol), literals, scope);
      for (const std::string_view name : literals) {
        Symbol& literal = graph_.symbols[by_name_.at(name)];
        if (std::exchange(literal.has_state, true)) continue;
        literal.reason = cat(printable(symbol.name), " may write ", printable(name), " or pass its address on");
      }
    }
  }

  /// Such a function is made to use one more symbol, which has no text and uses every constant.
  void find_readers_of_any_constant() {
    Symbol all_constants;
    for (uint32_t i = 0; i < graph_.symbols.size(); ++i) {
      if (graph_.symbols[i].is_constant) all_constants.uses.push_back(i);
    }
    if (all_constants.uses.empty()) return;
    for (Symbol& symbol : graph_.symbols) {
      if (!is_code(symbol.kind) || !symbol.has_body) continue;
      ConstantSizes named;
      for (const uint32_t used : symbol.uses) {
        const Symbol& constant = graph_.symbols[used];
        if (constant.is_constant) named[constant.name] = definition(constant).bytes;
      }
      if (!may_reach_any_constant(definition(symbol), named)) continue;
      symbol.uses.push_back(static_cast<uint32_t>(graph_.symbols.size()));
      symbol.reason = cat(printable(symbol.name), " may read any constant through a pointer");
    }
    graph_.symbols.push_back(std::move(all_constants));
  }

  void declare(uint32_t index) {
    const Item& item = outline_.items[index];
    if (item.name.empty() || item.kind == Kind::kCommon) return;
    const auto [found, added] = by_name_.try_emplace(item.name, static_cast<uint32_t>(graph_.symbols.size()));
    if (added) graph_.symbols.push_back({.name = item.name, .kind = item.kind});
    Symbol& symbol = graph_.symbols[found->second];
    symbol.items.push_back(index);
    if (symbol.kind == Kind::kExternVariable) symbol.kind = item.kind;
    if (!item.body.empty()) {
      symbol.kind = item.kind;
      symbol.has_body = true;
    }
    if (item.kind != Kind::kFile) initials_.add(item.name[0]);
  }

  Symbol& user() { return graph_.symbols[user_]; }

  void keep_whole(std::string_view what) {
    if (graph_.reason.empty()) graph_.reason = cat(printable(user().name), ' ', what);
  }

  void use(uint32_t used) {
    if (std::exchange(last_user_[used], user_) != user_) user().uses.push_back(used);
  }

  [[gnu::flatten]] void scan_body(std::string_view body) {
    statement_end_ = 0;
    if (is_code(user().kind)) user().instructions += count_char(body, ';');
    visit_words(body, initials_, [&](size_t at) {
      if (body[at] == '"') return scan_string(body, at);
      const size_t end = word_end(body, at);
      if (body[at] == '.') {
        scan_directive(body, at, end);
      } else {
        scan_name(body, at, end);
      }
      return end;
    });
  }

  size_t scan_string(std::string_view body, size_t start) {
    const size_t end = string_end(body, start);
    // The analyses of addresses search backwards for these.
    if (body.substr(start, end - start).find_first_of(";{}") != std::string_view::npos)
      keep_whole("has a pragma that kpack does not know");
    return end;
  }

  /// ptxas takes two functions' variables for one if they have the same name and line, and cutting moves lines.
  /// Kernels never share a `.shared` variable, so those may repeat a name.
  void scan_static_variables(const Statement& statement, bool is_shared) {
    const bool may_repeat = is_shared && user().kind == Kind::kKernel;
    for (size_t i = 0; statement.is_declaration() && i < statement.operands.size(); ++i) {
      const std::string_view name = Cursor(statement.operands[i]).next();
      const auto [owner, allows_repeats] = static_variables_.try_emplace(name, user_, may_repeat).first->second;
      if (owner != user_ && !(may_repeat && allows_repeats))
        keep_whole(cat("and another function each have a variable called ", printable(name)));
    }
  }

  void scan_directive(std::string_view body, size_t start, size_t end) {
    const std::string_view word = body.substr(start, end - start);
    if (word == ".loc") {
      scan_location(Cursor(body, end));
    } else if (word == ".global" || word == ".shared") {
      if (word == ".global") user().has_state = true;
      if (start < statement_end_) return;
      const Statement statement = statement_at(body, start);
      statement_end_ = statement.end;
      scan_static_variables(statement, word == ".shared");
    } else if (word == ".callprototype" || word == ".calltargets") {
      user().calls_indirectly = true;
      if (scope_ == Scope::kModule) keep_whole("makes an indirect call");
    } else if (word == ".const" || word == ".extern" || word == ".file" || word == ".section") {
      keep_whole(cat("has ", word, " in its body"));
    } else if (word == ".align" || is_linkage(word)) {
      // The state space may follow with no blank before it, and visit_words() would then pass over it.
      Cursor in(body, end);
      if (word == ".align") in.next();
      if (in.skip_space() < body.size() && kGlueChars.has(body[in.offset() - 1]) && body[in.offset()] == '.')
        keep_whole("has a declaration in a form that kpack does not know");
    }
  }

  /// .loc FILE LINE COLUMN [, function_name LABEL, inlined_at FILE LINE COLUMN]
  void scan_location(Cursor in) {
    const auto scan_inlining = [&] {
      return in.accept("function_name") && by_name_.contains(in.next()) && in.accept(",") && in.accept("inlined_at") &&
             scan_position(in);
    };
    if (scan_position(in) && (!in.accept(",") || scan_inlining())) return;
    keep_whole("has line information in a form that kpack does not know");
    graph_.can_renumber = false;  // ptxas reads "3$L_1" as a number and a label.
  }

  bool scan_position(Cursor& in) {
    const std::string_view number = in.next();
    if (const auto file = by_name_.find(number); file != by_name_.end()) use(file->second);
    const auto is_digits = [](std::string_view token) { return std::ranges::all_of(token, is_digit); };
    return parse_decimal(number) && is_digits(in.next()) && is_digits(in.next());
  }

  void scan_name(std::string_view body, size_t start, size_t end) {
    const auto found = by_name_.find(body.substr(start, end - start));
    if (found == by_name_.end() || is_opcode(body, start, end)) return;
    const Symbol& used = graph_.symbols[found->second];
    if (is_code(used.kind) && (used.kind == Kind::kKernel || !is_callee(body, start))) {
      user().addresses_taken.push_back(found->second);
      if (scope_ == Scope::kModule) keep_whole(cat("takes the address of ", printable(used.name)));
    }
    use(found->second);
  }

  const Outline& outline_;
  const Scope scope_;
  Graph graph_;
  std::unordered_map<std::string_view, uint32_t> by_name_;
  /// For each variable declared in a body: the first function to do so, and whether others may too.
  std::unordered_map<std::string_view, std::pair<uint32_t, bool>> static_variables_;
  CharSet initials_{".\""};
  std::vector<uint32_t> last_user_;
  uint32_t user_ = 0;
  size_t statement_end_ = 0;  ///< Of the last one read in this body, so that none is read twice.
};

}  // namespace

Graph build_graph(const Outline& outline, Scope scope) { return GraphBuilder(outline, scope).run(); }

}  // namespace kpk::ptx
