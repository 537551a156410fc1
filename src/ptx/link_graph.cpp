#include "ptx/link_graph.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "ptx/cutting.hpp"
#include "ptx/split.hpp"
#include "ptx/variables.hpp"

namespace kpk::ptx {
namespace {

bool is_strong_definition(const Item& item) {
  const bool defines = item.kind == Item::Kind::kVariable || item.kind == Item::Kind::kShared || !item.body.empty();
  return defines && item.visible && contains(item.signature(), ".visible");
}

bool declares_shared(const Item& item) { return contains(item.signature(), ".shared"); }

/// Whether a body may have a `.shared` variable of its own. A mere access looks like "ld.shared".
bool has_own_shared(const Item& item) {
  for (size_t at = 0; (at = find_text(item.body, ".shared", at + 1)) != std::string_view::npos;) {
    if (!is_word_char(item.body[at - 1])) return true;
  }
  return false;
}

bool touches_constants(const Item& item) { return find_text(item.text, ".const") != std::string_view::npos; }

/// What follows a kernel's parameters, such as `.maxntid 64, 1, 1`. Empty unless that may limit its registers.
std::string_view limits_of(const Item& kernel) {
  const std::string_view signature = kernel.signature();
  const size_t first = std::min({signature.find(".max"), signature.find(".min"), signature.find(".req")});
  return first == std::string_view::npos ? "" : trim(signature.substr(first));
}

}  // namespace

/// The symbols of one name, in all pieces.
struct LinkGraph::Name {
  std::vector<uint32_t> linkable;
  std::vector<uint32_t> own;  ///< Kernels and variables that only their piece can name.
};

LinkGraph::LinkGraph(std::span<const Piece> pieces) : nodes_(2, {.has_state = true}) {
  for (const Piece& piece : pieces) {
    const Outline& outline = outlines_.emplace_back(read_outline(piece.text, Scope::kPiece));
    std::string reason = graphs_.emplace_back(build_graph(outline, Scope::kPiece)).reason;
    if (const std::string_view option = whole_module_option(piece.options); reason.empty() && !option.empty())
      reason = cat("it is compiled with ", option);
    if (reason_.empty() && !reason.empty()) reason_ = cat("in piece ", graphs_.size(), ", ", reason);
  }
  for (uint32_t piece = 0; piece < pieces.size(); ++piece) add_piece(piece);
  symbols_end_ = static_cast<uint32_t>(nodes_.size());
  join_names();
  for (uint32_t node = kConstants + 1; node < symbols_end_; ++node) {
    tie_code_addresses(node);
    tie_memory_spaces(node);
  }
  for (uint32_t piece = 0; piece < pieces.size(); ++piece) tie_register_limits(piece);
  find_data();
}

void LinkGraph::add_piece(uint32_t piece) {
  first_nodes_.push_back(static_cast<uint32_t>(nodes_.size()));
  const auto takes_one = [](const Symbol& symbol) { return !symbol.addresses_taken.empty(); };
  takes_address_.push_back(std::ranges::any_of(graphs_[piece].symbols, takes_one));
  for (const Symbol& symbol : graphs_[piece].symbols) {
    LinkNode& node = nodes_.emplace_back(LinkNode{&symbol, piece});
    node.has_state = symbol.has_state || is_kernel(symbol);
    has_constants_ = has_constants_ || symbol.is_constant;
    for (const uint32_t used : symbol.uses) node.needs.push_back(node_of(piece, used));
  }
}

bool LinkGraph::any_item(uint32_t node, bool (*test)(const Item&)) const {
  const std::vector<Item>& items = outlines_[nodes_[node].piece].items;
  return std::ranges::any_of(nodes_[node].symbol->items, [&](uint32_t index) { return test(items[index]); });
}

bool LinkGraph::is_definition(uint32_t node) const {
  const Symbol* const symbol = nodes_[node].symbol;
  if (symbol == nullptr) return false;
  return symbol->kind == Item::Kind::kVariable || symbol->kind == Item::Kind::kShared || symbol->has_body;
}

bool LinkGraph::is_linkable(uint32_t node) const {
  const Item::Kind kind = nodes_[node].symbol->kind;
  if (kind == Item::Kind::kFile || kind == Item::Kind::kString) return false;
  return !is_definition(node) || any_item(node, [](const Item& item) { return item.visible; });
}

bool LinkGraph::is_dynamic_shared(uint32_t node) const {
  const Symbol* const symbol = nodes_[node].symbol;
  return symbol != nullptr && symbol->kind == Item::Kind::kExternVariable && !is_resolved_[node] &&
         any_item(node, declares_shared);
}

bool LinkGraph::is_undefined(uint32_t node) const {
  const Symbol* const symbol = nodes_[node].symbol;
  return symbol != nullptr && is_linkable(node) && !is_resolved_[node] && !is_dynamic_shared(node) &&
         !is_system_call(symbol->name);
}

void LinkGraph::join_names() {
  names_of_.resize(symbols_end_);
  is_resolved_.resize(symbols_end_);
  is_ambiguous_.resize(symbols_end_);
  std::vector<Name> names;  // In order of appearance.
  std::unordered_map<std::string_view, size_t> numbers;
  for (uint32_t node = kConstants + 1; node < symbols_end_; ++node) {
    const Symbol& symbol = *nodes_[node].symbol;
    const bool is_linked = is_linkable(node);
    if (!is_linked && !is_kernel(symbol) && symbol.kind != Item::Kind::kVariable) continue;
    const size_t number = numbers.try_emplace(symbol.name, names.size()).first->second;
    names.resize(numbers.size());
    (is_linked ? names[number].linkable : names[number].own).push_back(node);
  }
  for (const Name& name : names) join_name(name);
}

void LinkGraph::join_name(const Name& name) {
  const auto join = static_cast<uint32_t>(nodes_.size());
  nodes_.emplace_back();
  const auto count = [&](const auto& test) { return std::ranges::count_if(name.linkable, test); };
  const bool is_defined = count([&](uint32_t node) { return is_definition(node); }) > 0;
  if (count([&](uint32_t node) { return any_item(node, is_strong_definition); }) > 1 && reason_.empty())
    reason_ = cat("several pieces define ", printable(nodes_[name.linkable[0]].symbol->name));

  const bool is_ambiguous = name.own.size() + (is_defined ? 1 : 0) > 1;
  const auto add = [&](uint32_t node) {
    names_of_[node] = join;
    nodes_[node].needs.push_back(join);
    if (is_definition(node)) nodes_[join].needs.push_back(node);
  };
  for (const uint32_t node : name.linkable) {
    add(node);
    is_resolved_[node] = is_defined;
    is_ambiguous_[node] = is_ambiguous;
  }
  for (const uint32_t node : name.own) {
    is_ambiguous_[node] = is_ambiguous;
    // The host finds one of them by name, and must find the same one in a unit.
    const Symbol& symbol = *nodes_[node].symbol;
    if (is_ambiguous && (is_kernel(symbol) || is_defined || !is_compilers_own(symbol.name))) add(node);
  }
}

void LinkGraph::tie(uint32_t node, uint32_t join) {
  nodes_[node].needs.push_back(join);
  nodes_[join].needs.push_back(node);
}

void LinkGraph::tie_code_addresses(uint32_t node) {
  const Symbol& symbol = *nodes_[node].symbol;
  if (symbol.calls_indirectly) nodes_[node].needs.push_back(kFunctionAddresses);
  const bool is_code = is_kernel(symbol) || is_device_function(symbol);
  if (!symbol.addresses_taken.empty() || (is_code && takes_address(nodes_[node].piece))) tie(node, kFunctionAddresses);
  for (const uint32_t taken : symbol.addresses_taken) {
    const uint32_t function = node_of(nodes_[node].piece, taken);
    nodes_[names_of_[function] != 0 ? names_of_[function] : function].needs.push_back(kFunctionAddresses);
  }
}

void LinkGraph::tie_memory_spaces(uint32_t node) {
  const Symbol& symbol = *nodes_[node].symbol;
  if (symbol.is_constant) tie(node, kConstants);
  if (symbol.kind == Item::Kind::kShared) nodes_[node].has_state = true;
  if (!is_kernel(symbol) && !is_device_function(symbol)) return;
  if (has_constants_ && any_item(node, touches_constants)) nodes_[node].needs.push_back(kConstants);
  // A device function has one offset for its shared memory, which must suit all the kernels that call it.
  if (is_device_function(symbol)) {
    const auto is_shared = [&](uint32_t needed) { return is_dynamic_shared(needed); };
    if (any_item(node, has_own_shared) || std::ranges::any_of(nodes_[node].needs, is_shared))
      nodes_[node].has_state = true;
  }
}

void LinkGraph::tie_register_limits(uint32_t piece) {
  // Each function is passed at most twice, since two different limits already decide.
  const std::vector<Symbol>& symbols = graphs_[piece].symbols;
  std::vector<std::vector<std::string_view>> limits(symbols.size());
  std::vector<std::vector<uint32_t>> called_by(symbols.size());
  for (uint32_t root = 0; root < symbols.size(); ++root) {
    for (const uint32_t used : symbols[root].uses) called_by[used].push_back(root);
    if (!is_kernel(symbols[root]) && !(is_device_function(symbols[root]) && is_linkable(node_of(piece, root))))
      continue;
    const Item& definition = outlines_[piece].items[symbols[root].items.back()];
    const std::string_view limit = is_kernel(symbols[root]) ? limits_of(definition) : "";
    for (std::vector<uint32_t> work{root}; !work.empty();) {
      const uint32_t symbol = work.back();
      work.pop_back();
      if (limits[symbol].size() == 2 || std::ranges::count(limits[symbol], limit) > 0) continue;
      limits[symbol].push_back(limit);
      std::ranges::copy_if(symbols[symbol].uses, std::back_inserter(work),
                           [&](uint32_t used) { return is_device_function(symbols[used]); });
    }
  }
  // Such a function needs all that leads to it in its piece, and so every kernel there that calls it.
  std::vector<uint32_t> mixed;
  for (uint32_t symbol = 0; symbol < symbols.size(); ++symbol) {
    if (limits[symbol].size() == 2) mixed.push_back(symbol);
  }
  std::vector<bool> is_tied(symbols.size());
  while (!mixed.empty()) {
    const uint32_t symbol = mixed.back();
    mixed.pop_back();
    if (is_tied[symbol] || !is_device_function(symbols[symbol])) continue;
    is_tied[symbol] = true;
    for (const uint32_t caller : called_by[symbol]) {
      nodes_[node_of(piece, symbol)].needs.push_back(node_of(piece, caller));
      mixed.push_back(caller);
    }
  }
}

/// What the variable could be, if the others that its initialiser ties it to are alike.
LinkNode::Data LinkGraph::data_kind_of(uint32_t variable) const {
  const Symbol& symbol = *nodes_[variable].symbol;
  const auto is_special = [](const Item& item) {
    return item.constant || item.bytes == 0 || contains(item.signature(), ".attribute") || declares_shared(item);
  };
  if (!is_variable(symbol) || is_ambiguous_[variable] || any_item(variable, is_special)) return LinkNode::Data::kNo;
  return symbol.addresses_taken.empty() ? LinkNode::Data::kPlain : LinkNode::Data::kTable;
}

void LinkGraph::find_data() {
  using enum LinkNode::Data;
  // Only an address in code can be bound. So variables that hold each other's addresses move together or not at all.
  DisjointSets sets(nodes_.size());
  std::vector<uint32_t> variables;
  std::vector<bool> is_chained(nodes_.size());
  const auto is_data = [](const Symbol& symbol) {
    return symbol.kind == Item::Kind::kVariable || symbol.kind == Item::Kind::kExternVariable;
  };
  for (uint32_t node = kConstants + 1; node < symbols_end_; ++node) {
    const Symbol& symbol = *nodes_[node].symbol;
    if (is_data(symbol) && names_of_[node] != 0) sets.join(node, names_of_[node]);
    if (symbol.kind == Item::Kind::kVariable) variables.push_back(node);
    // A function may have a static variable, and so an initialiser, in its body.
    if (symbol.kind != Item::Kind::kVariable && !symbol.has_state) continue;
    for (const uint32_t use : symbol.uses) {
      const uint32_t named = node_of(nodes_[node].piece, use);
      if (!is_data(*nodes_[named].symbol)) continue;
      sets.join(named, symbol.kind == Item::Kind::kVariable ? node : kConstants);
      is_chained[named] = true;
    }
  }

  std::unordered_map<uint32_t, LinkNode::Data> kinds{{sets.find(kConstants), kNo}};
  for (const uint32_t variable : variables) {
    const LinkNode::Data own = data_kind_of(variable);
    LinkNode::Data& all = kinds.try_emplace(sets.find(variable), own).first->second;
    if (all != own) all = kNo;
  }
  for (uint32_t node = 0; node < nodes_.size(); ++node) {
    // A table is filled only when its own name is used, so no other variable may lead to it.
    const auto kind = is_chained[node] ? kinds.find(sets.find(node)) : kinds.end();
    if (kind != kinds.end() && kind->second == kTable) kind->second = kNo;
  }
  for (uint32_t node = 0; node < nodes_.size(); ++node) {
    if (const auto kind = kinds.find(sets.find(node)); kind != kinds.end()) nodes_[node].data = kind->second;
  }
}

}  // namespace kpk::ptx
