#include "ptx/split.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/text.hpp"
#include "ptx/cutting.hpp"
#include "ptx/normalise.hpp"

namespace kpk::ptx {
namespace {

using Kind = Item::Kind;
using SymbolList = std::vector<uint32_t>;

class Splitter {
 public:
  Splitter(std::string_view text, std::string_view ptxas_options)
      : text_(text), outline_(read_outline(text)), graph_(build_graph(outline_)), seen_(graph_.symbols.size()) {
    if (const std::string_view option = whole_module_option(ptxas_options); graph_.reason.empty() && !option.empty())
      graph_.reason = cat("it is compiled with ", option, ", under which a kernel's code depends on its neighbours");
    for (uint32_t i = 0; i < outline_.items.size(); ++i) {
      const Kind kind = outline_.items[i].kind;
      if (kind == Kind::kCommon) common_items_.push_back(i);
      if (kind == Kind::kStringsOpen || kind == Kind::kStringsClose) string_brackets_.push_back(i);
    }
    for (uint32_t i = 0; i < graph_.symbols.size(); ++i) {
      if (is_kernel(graph_.symbols[i]) || is_variable(graph_.symbols[i])) roots_.push_back(i);
      if (graph_.symbols[i].is_constant) constants_.push_back(i);
      if (graph_.symbols[i].is_literal) literals_.push_back(i);
    }
  }

  const Outline& outline() const { return outline_; }

  /// It leaves out which kernels wait.
  Plan run() {
    Plan plan;
    choose_naming(plan);
    for (const SymbolList& roots : graph_.reason.empty() ? partition() : std::vector<SymbolList>()) {
      if (!budget_.is_spent()) plan.units.push_back(cut_unit(roots, plan.units.size()));
    }
    if (budget_.is_spent()) graph_.reason = WorkBudget::kReason;
    if (graph_.reason.empty() && roots_.empty() && std::ranges::any_of(graph_.symbols, is_device_function))
      graph_.reason = "it has only device functions";
    if (!graph_.reason.empty()) {
      plan.units = {whole_unit()};
      for (const uint32_t id : literals_) home_of_[graph_.symbols[id].name] = 0;
    }
    finish(plan);
    return plan;
  }

 private:
  /// Hashes each unit's text, and notes what the literals are called there.
  void finish(Plan& plan) const {
    for (const auto& [name, unit] : home_of_) plan.literals.push_back({std::string(name), std::string(name), unit});
    for (size_t number = 0; number < plan.units.size(); ++number) {
      Unit& unit = plan.units[number];
      NewNames new_names;
      const std::string text = unit_text(text_, plan, unit, &new_names);
      unit.hash = hash128(text);
      unit.bytes = text.size();
      for (auto& [name, new_name] : new_names) {
        const auto literal = std::ranges::lower_bound(plan.literals, name, {}, &Literal::name);
        if (literal != plan.literals.end() && literal->name == name && literal->unit == number)
          literal->compiled_name = std::move(new_name);
      }
    }
  }

  void choose_naming(Plan& plan) const {
    if (!outline_.reason.empty()) return;
    // The host looks symbols up by name, and the plan records new names for literals only.
    const auto must_keep_name = [](const Symbol& symbol) {
      return !symbol.is_literal && symbol.kind != Kind::kString && is_numbered_name(symbol.name);
    };
    plan.renumbered =
        graph_.can_renumber && std::ranges::none_of(graph_.symbols, must_keep_name) && !has_numbered_range(text_);
    plan.tag = find_tag(text_);
    if (!plan.tag.empty() && has_stripped_names(text_)) plan.tag.clear();
  }

  /// `roots` and everything that they name, directly or not, in order of first use.
  SymbolList reach(SymbolList roots) {
    ++visit_;
    for (const uint32_t root : roots) seen_[root] = visit_;
    for (size_t i = 0; i < roots.size(); ++i) {
      budget_.add_steps(1 + graph_.symbols[roots[i]].uses.size());
      for (const uint32_t used : graph_.symbols[roots[i]].uses) {
        if (std::exchange(seen_[used], visit_) != visit_) roots.push_back(used);
      }
    }
    return roots;
  }

  /// The kernels and variables of each unit.
  std::vector<SymbolList> partition() {
    DisjointSets sets(graph_.symbols.size());
    std::vector<bool> is_reached(graph_.symbols.size());
    for (const uint32_t root : roots_) {
      if (budget_.is_spent()) return {};
      // A variable's own uses are enough, since each of them is a root too, or a literal, which uses nothing.
      const Symbol& symbol = graph_.symbols[root];
      for (const uint32_t reached : is_kernel(symbol) ? reach({root}) : symbol.uses) {
        is_reached[reached] = true;
        if (graph_.symbols[reached].has_state) sets.join(root, reached);
      }
    }
    std::unordered_map<uint32_t, size_t> group_of_set;
    for (const uint32_t root : roots_) {
      if (is_kernel(graph_.symbols[root])) group_of_set.try_emplace(sets.find(root), group_of_set.size());
    }
    std::vector<SymbolList> groups(group_of_set.size() + 1);
    for (const uint32_t root : roots_) {
      const auto group = group_of_set.find(sets.find(root));
      (group == group_of_set.end() ? groups.back() : groups[group->second]).push_back(root);
    }
    std::ranges::copy_if(literals_, std::back_inserter(groups.back()), [&](uint32_t id) { return !is_reached[id]; });
    if (groups.back().empty()) groups.pop_back();
    return groups;
  }

  Unit describe(const SymbolList& members) const {
    Unit unit;
    for (const uint32_t id : members) add_symbol(unit, outline_, graph_.symbols[id]);
    return unit;
  }

  Unit whole_unit() const {
    SymbolList all(graph_.symbols.size());
    std::iota(all.begin(), all.end(), 0);
    Unit unit = describe(all);
    unit.variables.insert(unit.variables.end(), outline_.more_variables.begin(), outline_.more_variables.end());
    unit.reason = cat("the module stays whole because ", graph_.reason);
    unit.spans = {{0, text_.size()}};
    return unit;
  }

  /// Why the kernels among `members` are one unit.
  std::string reason_for(const SymbolList& members) const {
    constexpr size_t kLongestList = 200;
    std::vector<std::string_view> shared;
    std::string_view cause;
    for (const uint32_t id : members) {
      const Symbol& symbol = graph_.symbols[id];
      if (symbol.kind == Kind::kVariable && symbol.has_state) shared.push_back(symbol.name);
      if (cause.empty()) cause = symbol.reason;
    }
    if (shared.empty()) return "its kernels share a function's static variable";
    return cat("its kernels share ", printable(join(shared, ", "), kLongestList), cause.empty() ? "" : "; ", cause);
  }

  Unit cut_unit(const SymbolList& roots, size_t number) {
    const SymbolList members = reach(roots);
    for (const uint32_t id : members) {
      if (graph_.symbols[id].is_literal) home_of_.try_emplace(graph_.symbols[id].name, number);
    }
    Unit unit = describe(members);
    if (unit.kernels.size() > 1) unit.reason = reason_for(members);
    const std::vector<uint32_t> fillers = fillers_for(members);
    size_t filler_count = 0;
    for (const uint32_t index : items_in_order(members, fillers)) {
      const Item& item = outline_.items[index];
      budget_.add_text(std::ranges::binary_search(fillers, index) ? 0 : item.text.size());
      if (std::ranges::binary_search(fillers, index)) {
        add_filler(unit, item, filler_count++);
      } else {
        add_span(unit.spans, text_, item.text.data(), end_of(item.text));
      }
    }
    return unit;
  }

  /// The compiler chooses instructions by a constant's offset. So in a unit with constants, the module's
  /// other constants are replaced by blank arrays of their shape, and every offset stays as it was.
  std::vector<uint32_t> fillers_for(const SymbolList& members) const {
    if (std::ranges::none_of(members, [&](uint32_t id) { return graph_.symbols[id].is_constant; })) return {};
    std::vector<uint32_t> fillers;
    for (const uint32_t id : constants_) {
      if (seen_[id] != visit_) fillers.push_back(graph_.symbols[id].items[0]);
    }
    return fillers;
  }

  void add_filler(Unit& unit, const Item& item, size_t number) const {
    add_span(unit.spans, text_, item.text.data(), item.name.data());
    unit.spans.push_back({Span::kFillerName, number});
    add_rest_without_initialiser(unit.spans, text_, item);
  }

  /// The module's order, except for literals and external functions. nvcc declares those where any
  /// kernel first needs them, so here they follow the header in the order in which this unit does.
  std::vector<uint32_t> items_in_order(const SymbolList& members, const std::vector<uint32_t>& fillers) const {
    std::vector<uint32_t> hoisted;
    std::vector<uint32_t> items = common_items_;
    items.insert(items.end(), fillers.begin(), fillers.end());
    bool has_strings = false;
    for (const uint32_t id : members) {
      const Symbol& symbol = graph_.symbols[id];
      auto& list = symbol.is_literal || symbol.kind == Kind::kExternFunction ? hoisted : items;
      list.insert(list.end(), symbol.items.begin(), symbol.items.end());
      has_strings = has_strings || symbol.kind == Kind::kString;
    }
    if (has_strings) items.insert(items.end(), string_brackets_.begin(), string_brackets_.end());
    std::ranges::sort(items);
    const bool has_address_size = items.size() > 1 && outline_.items[items[1]].text.starts_with(".address_size");
    items.insert(items.begin() + (has_address_size ? 2 : 1), hoisted.begin(), hoisted.end());
    return items;
  }

  std::string_view text_;
  Outline outline_;
  Graph graph_;
  std::vector<uint32_t> common_items_;
  std::vector<uint32_t> string_brackets_;
  SymbolList roots_;  ///< Kernels and variables: what the host can ask for.
  SymbolList constants_;
  SymbolList literals_;
  std::map<std::string_view, size_t> home_of_;  ///< The first unit that has each literal.
  std::vector<uint32_t> seen_;                  ///< Equal to visit_ for what the latest reach() found.
  uint32_t visit_ = 0;
  WorkBudget budget_{text_.size()};
};

}  // namespace

std::string_view whole_module_option(std::string_view ptxas_options) {
  static constexpr auto kOptions =
      std::to_array<std::string_view>({"-Ofc", "--Ofast-compile", "-g", "--device-debug", "-sanitize", "--sanitize"});
  for (const std::string_view token : split(ptxas_options, " =\t\r\n")) {
    if (const auto found = std::ranges::find(kOptions, token); found != kOptions.end()) return *found;
  }
  return {};
}

bool moves_addresses(std::string_view ptxas_options) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"position-independent", "-pic", "relocs", "debug", "sanitize", "Ofast", "opt-level=0", "opt-level 0", "-O0"});
  return std::ranges::any_of(kWords, [&](std::string_view word) { return contains(ptxas_options, word); });
}

Plan split_module(std::string_view text, std::string_view ptxas_options) {
  Splitter splitter(text, ptxas_options);
  Plan plan = splitter.run();
  plan.waiting = find_waiting_kernels({&splitter.outline(), 1});
  return plan;
}

}  // namespace kpk::ptx
