#include "ptx/graph.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ptx/cursor.hpp"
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
  explicit GraphBuilder(const Outline& outline) : outline_(outline) {}

  Graph run() && {
    graph_.obstacle = outline_.doubt;
    for (uint32_t i = 0; i < outline_.items.size(); ++i) declare(i);
    last_user_.assign(graph_.symbols.size(), UINT32_MAX);
    for (user_ = 0; user_ < graph_.symbols.size(); ++user_) {
      Symbol& symbol = graph_.symbols[user_];
      bool visible = false;
      for (const uint32_t item : symbol.items) {
        scan_body(outline_.items[item].body);
        visible = visible || outline_.items[item].visible;
        symbol.is_constant = outline_.items[item].constant;
      }
      if (symbol.kind != Kind::kVariable) continue;
      symbol.is_literal =
          is_literal_name(symbol.name) && symbol.has_body && symbol.uses.empty() && !visible && !symbol.is_constant;
      symbol.has_state = !symbol.is_literal;
    }
    return std::move(graph_);
  }

 private:
  void declare(uint32_t index) {
    const Item& item = outline_.items[index];
    if (item.name.empty() || item.kind == Kind::kCommon) return;
    const auto [found, added] = by_name_.try_emplace(item.name, static_cast<uint32_t>(graph_.symbols.size()));
    if (added) graph_.symbols.push_back({.name = item.name, .kind = item.kind});
    Symbol& symbol = graph_.symbols[found->second];
    symbol.items.push_back(index);
    if (!item.body.empty()) {
      symbol.kind = item.kind;
      symbol.has_body = true;
    }
    if (item.kind != Kind::kFile) initials_.add(item.name[0]);
  }

  Symbol& user() { return graph_.symbols[user_]; }

  void block(std::string_view what) {
    if (graph_.obstacle.empty()) graph_.obstacle = cat(printable(user().name), ' ', what);
  }

  void use(uint32_t used) {
    if (std::exchange(last_user_[used], user_) != user_) user().uses.push_back(used);
  }

  void scan_body(std::string_view body) {
    if (is_code(user().kind)) user().instructions += count_char(body, ';');
    visit_words(body, initials_, [&](size_t at) {
      if (body[at] == '"') return string_end(body, at);
      const size_t end = word_end(body, at);
      if (body[at] == '.') {
        scan_directive(body, at, end);
      } else {
        scan_name(body, at, end);
      }
      return end;
    });
  }

  void scan_directive(std::string_view body, size_t start, size_t end) {
    const std::string_view word = body.substr(start, end - start);
    if (word == ".loc") {
      scan_location(Cursor(body, end));
    } else if (word == ".global") {
      user().has_state = true;
    } else if (word == ".callprototype" || word == ".calltargets") {
      block("makes an indirect call");
    } else if (word == ".const" || word == ".extern" || word == ".file" || word == ".section") {
      block(cat("has ", word, " in its body"));
    }
  }

  /// .loc FILE LINE COLUMN [, function_name LABEL, inlined_at FILE LINE COLUMN]
  void scan_location(Cursor in) {
    use_file(in.next());
    in.next();
    in.next();
    if (!in.accept(",")) return;
    const bool named = in.accept("function_name") && by_name_.contains(in.next());
    if (named && in.accept(",") && in.accept("inlined_at")) {
      use_file(in.next());
    } else {
      block("has line information in a form that kpack does not know");
    }
  }

  void use_file(std::string_view number) {
    if (const auto file = by_name_.find(number); file != by_name_.end()) use(file->second);
  }

  void scan_name(std::string_view body, size_t start, size_t end) {
    const auto found = by_name_.find(body.substr(start, end - start));
    if (found == by_name_.end() || is_opcode(body, start, end)) return;
    const Symbol& used = graph_.symbols[found->second];
    if (is_code(used.kind) && (used.kind == Kind::kKernel || !is_callee(body, start))) {
      block(cat("takes the address of ", printable(used.name)));
    }
    use(found->second);
  }

  const Outline& outline_;
  Graph graph_;
  std::unordered_map<std::string_view, uint32_t> by_name_;
  CharSet initials_{".\""};
  std::vector<uint32_t> last_user_;
  uint32_t user_ = 0;
};

}  // namespace

Graph build_graph(const Outline& outline) { return GraphBuilder(outline).run(); }

}  // namespace kpk::ptx
