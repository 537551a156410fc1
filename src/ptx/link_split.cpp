// A link is cut twice, by one rule: kernels that reach the same state are one unit. In the first cut every variable is
// state. In the second, a Binding, plain variables are not, since they are loaded by themselves.
//
// No text is rewritten. A unit's symbols stay in the pieces that they came from, with their linkage, so the compiler
// and the linker make the same code of them.
#include "ptx/link_split.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/text.hpp"
#include "ptx/cutting.hpp"
#include "ptx/split.hpp"

namespace kpk::ptx {
namespace {

using Nodes = std::vector<uint32_t>;
using Data = LinkNode::Data;

/// What a unit has of the variables that can be loaded separately.
enum class Variables {
  kOwn,    ///< Everything.
  kAlone,  ///< It is their data unit, in which tables are blank.
  kBound,  ///< Tables, and blank copies of the plain ones.
};

uint64_t bytes_of(std::span<const Piece> pieces) {
  uint64_t bytes = 0;
  for (const Piece& piece : pieces) bytes += piece.text.size();
  return bytes;
}

class LinkSplitter {
 public:
  explicit LinkSplitter(std::span<const Piece> pieces)
      : pieces_(pieces), graph_(pieces), nodes_(graph_.nodes()), budget_(bytes_of(pieces)), seen_(nodes_.size()) {
    common_items_.resize(pieces.size());
    string_brackets_.resize(pieces.size());
    for (uint32_t piece = 0; piece < pieces.size(); ++piece) {
      const std::vector<Item>& items = graph_.outlines()[piece].items;
      for (uint32_t i = 0; i < items.size(); ++i) {
        if (items[i].kind == Item::Kind::kCommon) common_items_[piece].push_back(i);
        if (items[i].kind == Item::Kind::kStringsOpen || items[i].kind == Item::Kind::kStringsClose)
          string_brackets_[piece].push_back(i);
      }
    }
    for (uint32_t node = 0; node < nodes_.size(); ++node) {
      if (!graph_.is_dynamic_shared(node)) continue;
      const std::vector<uint32_t>& items = nodes_[node].symbol->items;
      std::vector<uint32_t>& common = common_items_[nodes_[node].piece];
      common.insert(common.end(), items.begin(), items.end());
    }
  }

  Plan run() {
    Nodes roots;
    for (uint32_t node = 0; node < nodes_.size(); ++node) {
      if (is_kernel_node(node) || is_variable_node(node)) roots.push_back(node);
    }
    std::string reason = why_whole(roots);
    Plan plan;
    if (reason.empty()) plan = cut(roots);
    if (budget_.is_spent()) reason = WorkBudget::kReason;
    if (!reason.empty()) plan = {.units = {whole_unit(cat("the link stays whole because ", reason))}};
    plan.waiting = find_waiting_kernels(graph_.outlines());
    return plan;
  }

 private:
  bool is_kernel_node(uint32_t node) const { return nodes_[node].symbol != nullptr && is_kernel(*nodes_[node].symbol); }
  bool is_variable_node(uint32_t node) const {
    return nodes_[node].symbol != nullptr && is_variable(*nodes_[node].symbol);
  }
  bool is_blank(uint32_t node, Variables variables) const {
    const Data blank = variables == Variables::kAlone ? Data::kTable : Data::kPlain;
    return variables != Variables::kOwn && nodes_[node].data == blank;
  }

  /// A link that would fail is left whole, so that it fails as it would have.
  std::string why_whole(const Nodes& roots) {
    if (!graph_.reason().empty()) return graph_.reason();
    if (roots.empty()) return "it has only device functions";
    for (const uint32_t node : reach(roots, Variables::kOwn)) {
      if (graph_.is_undefined(node)) return cat("no piece defines ", printable(nodes_[node].symbol->name));
    }
    return "";
  }

  Plan cut(const Nodes& roots) {
    const bool may_bind =
        std::ranges::none_of(pieces_, [](const Piece& each) { return moves_addresses(each.options); });
    Plan plan;
    std::map<std::string_view, size_t> literals;
    for (const Nodes& own : partition(roots, Variables::kOwn)) {
      const Nodes members = reach(own, Variables::kOwn);
      if (budget_.is_spent()) break;
      for (const uint32_t node : members) {
        const Symbol* const symbol = nodes_[node].symbol;
        if (symbol != nullptr && symbol->is_literal) literals.try_emplace(symbol->name, plan.units.size());
      }
      if (may_bind) add_binding(own, plan);
      plan.units.push_back(make_unit(members, Variables::kOwn));
    }
    // With nothing to leave out, the pieces are compiled as they are.
    if (plan.units.size() == 1) plan.units[0].slices.clear();
    for (const auto& [name, unit] : literals) plan.literals.push_back({std::string(name), std::string(name), unit});
    return plan;
  }

  /// For the unit that is to be added next, unless it has nothing to gain or cannot be loaded into each context.
  void add_binding(const Nodes& roots, Plan& plan) {
    Nodes data;
    Nodes rest;
    for (const uint32_t root : roots) {
      if (nodes_[root].data != Data::kNo) data.push_back(root);
      if (nodes_[root].data != Data::kPlain) rest.push_back(root);
    }
    const auto is_managed = [&](uint32_t node) {
      const Item& item = graph_.outlines()[nodes_[node].piece].items[nodes_[node].symbol->items.back()];
      return is_variable_node(node) && contains(item.signature(), ".attribute");
    };
    if (data.empty() || rest.empty() || std::ranges::any_of(rest, is_managed)) return;
    Binding binding{plan.units.size(), make_unit(reach(data, Variables::kAlone), Variables::kAlone)};
    for (const Nodes& own : partition(rest, Variables::kBound)) {
      if (!budget_.is_spent()) binding.units.push_back(make_unit(reach(own, Variables::kBound), Variables::kBound));
    }
    plan.bindings.push_back(std::move(binding));
  }

  /// `roots` and all that they need, directly or not.
  Nodes reach(Nodes roots, Variables variables) {
    ++visit_;
    for (const uint32_t root : roots) seen_[root] = visit_;
    for (size_t i = 0; i < roots.size(); ++i) {
      const LinkNode& node = nodes_[roots[i]];
      budget_.add_steps(1 + node.needs.size());
      for (const uint32_t needed : node.needs) {
        // A blank variable has no initialiser, so it needs only its name.
        const bool is_name = nodes_[needed].symbol == nullptr && nodes_[needed].data != Data::kNo;
        if (node.symbol != nullptr && is_blank(roots[i], variables) && !is_name) continue;
        if (std::exchange(seen_[needed], visit_) != visit_) roots.push_back(needed);
      }
    }
    return roots;
  }

  /// The kernels and variables of each unit, in order of their first kernels. Those that no kernel reaches come last.
  std::vector<Nodes> partition(const Nodes& roots, Variables variables) {
    DisjointSets sets(nodes_.size());
    std::vector<bool> is_joined(nodes_.size());
    for (const uint32_t root : roots) {
      if (budget_.is_spent()) return {};
      // One that an earlier root has reached has had all its own needs joined too.
      if (is_joined[root]) continue;
      for (const uint32_t reached : reach({root}, variables)) {
        if (!nodes_[reached].has_state || is_blank(reached, variables)) continue;
        sets.join(reached, root);
        is_joined[reached] = true;
      }
    }
    std::unordered_map<uint32_t, size_t> numbers;
    for (const uint32_t root : roots) {
      if (is_kernel_node(root)) numbers.try_emplace(sets.find(root), numbers.size());
    }
    std::vector<Nodes> units(numbers.size() + 1);
    for (const uint32_t root : roots) {
      const auto number = numbers.find(sets.find(root));
      (number == numbers.end() ? units.back() : units[number->second]).push_back(root);
    }
    if (units.back().empty()) units.pop_back();
    return units;
  }

  Unit describe(const Nodes& members, Variables variables) const {
    Unit unit;
    for (const uint32_t id : members) {
      const LinkNode& node = nodes_[id];
      if (node.symbol == nullptr || (variables == Variables::kBound && is_blank(id, variables))) continue;
      add_symbol(unit, graph_.outlines()[node.piece], *node.symbol);
    }
    unit.sort_names();  // A template's instance can be in several pieces.
    return unit;
  }

  Unit whole_unit(std::string reason) const {
    Nodes all(nodes_.size());
    std::iota(all.begin(), all.end(), 0);
    Unit unit = describe(all, Variables::kOwn);
    for (const Outline& outline : graph_.outlines())
      unit.variables.insert(unit.variables.end(), outline.more_variables.begin(), outline.more_variables.end());
    unit.reason = std::move(reason);
    return unit;
  }

  /// Why the kernels among `members` are one unit.
  std::string reason_for(const Nodes& members, const Unit& unit) const {
    constexpr size_t kLongestList = 200;
    std::vector<std::string> shared;
    if (!unit.variables.empty()) shared.push_back(printable(join(unit.variables, ", "), kLongestList));
    if (std::ranges::count(members, LinkGraph::kFunctionAddresses) > 0) shared.emplace_back("addresses of functions");
    return cat("its kernels share ", shared.empty() ? "static or shared memory" : join(shared, ", and "));
  }

  Unit make_unit(Nodes members, Variables variables) {
    std::ranges::sort(members);
    Unit unit = describe(members, variables);
    if (unit.kernels.size() > 1) unit.reason = reason_for(members, unit);
    for (const Nodes& definitions : group_into_slices(members, variables)) {
      const Slice& added = unit.slices.emplace_back(make_slice(definitions, variables));
      for (const Span& span : added.spans) unit.bytes += span.size;
    }
    return unit;
  }

  /// The symbols of its own piece that a node's text names.
  Nodes named_by(uint32_t id, Variables variables) const {
    Nodes named;
    if (is_blank(id, variables)) return named;
    for (const uint32_t used : nodes_[id].symbol->uses) named.push_back(graph_.node_of(nodes_[id].piece, used));
    return named;
  }

  /// Definitions that name each other within a piece are compiled together. Device functions that stand apart from the
  /// rest get a slice of their own, which is then the same in every unit that calls them, and so is compiled once.
  std::vector<Nodes> group_into_slices(const Nodes& members, Variables variables) const {
    Nodes definitions;
    std::ranges::copy_if(members, std::back_inserter(definitions),
                         [&](uint32_t id) { return graph_.is_definition(id); });
    const auto place_of = [&](uint32_t id) {
      return static_cast<uint32_t>(std::ranges::lower_bound(definitions, id) - definitions.begin());
    };
    DisjointSets sets(definitions.size());
    for (const uint32_t id : definitions) {
      for (const uint32_t named : named_by(id, variables)) {
        if (graph_.is_definition(named)) sets.join(place_of(id), place_of(named));
      }
    }
    std::vector<bool> has_function(definitions.size());
    std::vector<bool> has_state(definitions.size());
    for (const uint32_t id : definitions) {
      const uint32_t set = sets.find(place_of(id));
      if (is_device_function(*nodes_[id].symbol)) has_function[set] = true;
      if (nodes_[id].has_state && !is_blank(id, variables)) has_state[set] = true;
    }
    constexpr uint32_t kRestOfPiece = UINT32_MAX;
    std::vector<Nodes> slices;
    std::map<std::pair<uint32_t, uint32_t>, size_t> numbers;  // By piece and set.
    for (const uint32_t id : definitions) {
      const uint32_t set = sets.find(place_of(id));
      const bool stands_apart = has_function[set] && !has_state[set] && !graph_.takes_address(nodes_[id].piece);
      const std::pair key(nodes_[id].piece, stands_apart ? set : kRestOfPiece);
      const size_t number = numbers.try_emplace(key, slices.size()).first->second;
      slices.resize(numbers.size());
      slices[number].push_back(id);
    }
    return slices;
  }

  Slice make_slice(const Nodes& definitions, Variables variables) {
    Slice slice{nodes_[definitions[0]].piece};
    std::set<uint32_t> symbols(definitions.begin(), definitions.end());
    for (const uint32_t id : definitions) {
      for (const uint32_t named : named_by(id, variables)) symbols.insert(named);
    }
    std::map<uint32_t, bool> items;  // And whether each is blank.
    for (const uint32_t index : common_items_[slice.piece]) items[index] = false;
    for (const uint32_t id : symbols) {
      const Symbol& symbol = *nodes_[id].symbol;
      for (const uint32_t index : symbol.items) items[index] = is_blank(id, variables);
      if (symbol.kind != Item::Kind::kString) continue;
      for (const uint32_t index : string_brackets_[slice.piece]) items[index] = false;
    }

    const std::string_view text = pieces_[slice.piece].text;
    for (const auto& [index, is_item_blank] : items) {
      const Item& item = graph_.outlines()[slice.piece].items[index];
      budget_.add_text(is_item_blank ? 0 : item.text.size());
      add_span(slice.spans, text, item.text.data(), end_of(is_item_blank ? item.name : item.text));
      if (is_item_blank) add_rest_without_initialiser(slice.spans, text, item);
    }
    return slice;
  }

  const std::span<const Piece> pieces_;
  const LinkGraph graph_;
  const std::vector<LinkNode>& nodes_;
  WorkBudget budget_;
  // For each piece: the items that all its slices have, and those that go round its debug strings.
  std::vector<std::vector<uint32_t>> common_items_;
  std::vector<std::vector<uint32_t>> string_brackets_;
  std::vector<uint32_t> seen_;  ///< Equal to visit_ for what the latest reach() found.
  uint32_t visit_ = 0;
};

}  // namespace

Plan split_link(std::span<const Piece> pieces) { return LinkSplitter(pieces).run(); }

}  // namespace kpk::ptx
