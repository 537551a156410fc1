#include "ptx/control_flow.hpp"

#include <algorithm>
#include <map>

#include "base/block.hpp"

namespace kpk::ptx {
namespace {

constexpr size_t kDeepestNesting = 32;

/// Tarjan's algorithm, with a stack of its own since a function may have a million instructions.
class CycleFinder {
 public:
  explicit CycleFinder(const Successors& graph) : graph_(graph), nodes_(graph.size()) {}

  std::vector<Cycle> run() && {
    for (uint32_t root = 0; root < graph_.size(); ++root) {
      if (nodes_[root].order == 0) enter(root);
      while (!path_.empty()) step();
    }
    return std::move(cycles_);
  }

 private:
  struct Node {
    uint32_t order = 0;   ///< From 1, as it is first visited.
    uint32_t lowest = 0;  ///< The least order of the unfinished nodes that it leads to.
    uint32_t next_edge = 0;
    bool is_unfinished = false;
  };

  void enter(uint32_t node) {
    ++visits_;
    nodes_[node] = {.order = visits_, .lowest = visits_, .is_unfinished = true};
    path_.push_back(node);
    unfinished_.push_back(node);
  }

  void step() {
    const uint32_t index = path_.back();
    Node& node = nodes_[index];
    if (node.next_edge < graph_[index].size()) {
      const uint32_t next = graph_[index][node.next_edge++];
      if (nodes_[next].is_unfinished) node.lowest = std::min(node.lowest, nodes_[next].order);
      if (nodes_[next].order == 0) enter(next);
      return;
    }
    path_.pop_back();
    if (!path_.empty()) nodes_[path_.back()].lowest = std::min(nodes_[path_.back()].lowest, node.lowest);
    if (node.lowest == node.order) finish_component(index);
  }

  void finish_component(uint32_t root) {
    Cycle component;
    while (nodes_[root].is_unfinished) {
      nodes_[component.emplace_back(unfinished_.back())].is_unfinished = false;
      unfinished_.pop_back();
    }
    if (component.size() == 1 && std::ranges::count(graph_[root], root) == 0) return;
    std::ranges::sort(component);
    cycles_.push_back(std::move(component));
  }

  const Successors& graph_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> path_;
  std::vector<uint32_t> unfinished_;
  std::vector<Cycle> cycles_;
  uint32_t visits_ = 0;
};

/// A label belongs to the braces around it, and inline assembly repeats the same ones.
class InstructionReader {
 public:
  explicit InstructionReader(std::string_view body) : body_(body), in_(body) {}

  std::optional<std::vector<Instruction>> run() && {
    instructions_.reserve(count_char(body_, ';') + 1);
    while (in_.skip_space() < body_.size()) read_next();
    instructions_.emplace_back().opcode = "ret";  // For a label at the very end.
    for (uint32_t i = 0; i < instructions_.size(); ++i) {
      if (instructions_[i].is_branch() && !resolve_targets(instructions_[i], scope_of_[i])) return std::nullopt;
    }
    return std::move(instructions_);
  }

 private:
  void read_next() {
    const size_t start = in_.skip_space();
    const std::string_view token = in_.next();
    if (token == "{") {
      parents_.push_back(scope_);
      scope_ = static_cast<uint32_t>(parents_.size() - 1);
    } else if (token == "}") {
      scope_ = parents_[scope_];
    } else if (token == ".loc") {
      skip_location(in_);
    } else if (token == "@") {
      is_guard_negated_ = in_.accept("!");
      guard_ = in_.next();
    } else if (is_name(token) && in_.accept(":")) {
      labels_[{scope_, token}] = static_cast<uint32_t>(instructions_.size());
    } else if (token != ";") {
      add_instruction(token, start);
    }
  }

  void add_instruction(std::string_view opcode, size_t start) {
    Instruction& instruction = instructions_.emplace_back();
    instruction.opcode = opcode;
    instruction.begin = start;
    instruction.guard = std::exchange(guard_, {});
    instruction.is_guard_negated = is_guard_negated_;
    // A pragma's string may hold a semicolon.
    if (instruction.is_declaration() || instruction.is_branch()) {
      static_cast<Statement&>(instruction) = statement_from(body_, start);
    } else {
      instruction.end = std::min(body_.find(';', start), body_.size() - 1) + 1;
    }
    in_.seek(instruction.end);
    scope_of_.push_back(scope_);
  }

  std::optional<uint32_t> find_label(std::string_view name, uint32_t scope) const {
    for (size_t depth = 0; depth < kDeepestNesting; ++depth, scope = parents_[scope]) {
      if (const auto found = labels_.find({scope, name}); found != labels_.end()) return found->second;
    }
    return std::nullopt;
  }

  /// "bra label" or "brx.idx index, list", where the list is the label of a `.branchtargets`.
  bool resolve_targets(Instruction& branch, uint32_t scope) {
    std::vector<std::string_view> names{branch.operand(0)};
    if (branch.opcode == "brx") {
      const std::optional<uint32_t> list = find_label(branch.operand(1), scope);
      if (!list) return false;
      names = instructions_[*list].operands;
    }
    edges_ += names.size();
    for (const std::string_view name : names) {
      const std::optional<uint32_t> target = find_label(name, scope);
      if (!target || edges_ > body_.size()) return false;
      branch.targets.push_back(*target);
    }
    return !branch.targets.empty();
  }

  std::string_view body_;
  Cursor in_;
  std::string_view guard_;  ///< Of the next instruction.
  bool is_guard_negated_ = false;
  std::vector<Instruction> instructions_;
  std::vector<uint32_t> scope_of_;    ///< By instruction.
  std::vector<uint32_t> parents_{0};  ///< By scope.
  uint32_t scope_ = 0;
  std::map<std::pair<uint32_t, std::string_view>, uint32_t> labels_;
  size_t edges_ = 0;
};

/// The first instruction of each basic block, and last the number of instructions.
std::vector<uint32_t> find_block_starts(const std::vector<Instruction>& instructions) {
  std::vector<uint32_t> starts{0};
  for (uint32_t i = 0; i < instructions.size(); ++i) {
    if (instructions[i].is_branch() || instructions[i].ends_function()) starts.push_back(i + 1);
    starts.insert(starts.end(), instructions[i].targets.begin(), instructions[i].targets.end());
  }
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  return starts;
}

Successors link_blocks(const std::vector<Instruction>& instructions, const std::vector<uint32_t>& starts) {
  Successors graph(starts.size() - 1);
  for (uint32_t block = 0; block < graph.size(); ++block) {
    const Instruction& last = instructions[starts[block + 1] - 1];
    for (const uint32_t target : last.targets)
      graph[block].push_back(static_cast<uint32_t>(std::ranges::lower_bound(starts, target) - starts.begin()));
    const bool may_go_on = !last.guard.empty() || !(last.is_branch() || last.ends_function());
    if (may_go_on) graph[block].push_back(block + 1);
  }
  return graph;
}

/// Leaves only the edges within `loops`, less those that start a further round. The cycles that remain are the nested
/// loops.
void open_loops(Successors& graph, const std::vector<Cycle>& loops, std::vector<bool>& is_entry) {
  constexpr size_t kInNoLoop = SIZE_MAX;
  std::vector<size_t> loop_of(graph.size(), kInNoLoop);
  for (size_t i = 0; i < loops.size(); ++i) {
    for (const uint32_t node : loops[i]) loop_of[node] = i;
  }
  for (uint32_t from = 0; from < graph.size(); ++from) {
    for (const uint32_t to : graph[from]) is_entry[to] = is_entry[to] || (loop_of[to] != loop_of[from]);
  }
  for (const Cycle& loop : loops) {
    if (std::ranges::none_of(loop, [&](uint32_t node) { return is_entry[node]; })) is_entry[loop[0]] = true;
  }
  for (uint32_t from = 0; from < graph.size(); ++from)
    std::erase_if(graph[from], [&](uint32_t to) { return loop_of[from] == kInNoLoop || is_entry[to]; });
}

}  // namespace

std::vector<Cycle> find_cycles(const Successors& graph) { return CycleFinder(graph).run(); }

std::optional<ControlFlow> ControlFlow::read(std::string_view body) {
  std::optional<std::vector<Instruction>> instructions = InstructionReader(body).run();
  if (!instructions) return std::nullopt;
  ControlFlow flow;
  flow.body_ = body;
  flow.instructions_ = std::move(*instructions);
  const std::vector<uint32_t> starts = find_block_starts(flow.instructions_);
  Successors graph = link_blocks(flow.instructions_, starts);
  std::vector<bool> is_entry(graph.size());
  is_entry[0] = true;
  for (size_t depth = 0; depth < kDeepestNesting; ++depth) {
    const std::vector<Cycle> loops = find_cycles(graph);
    if (loops.empty()) return flow;
    open_loops(graph, loops, is_entry);
    for (const Cycle& blocks : loops) {
      Cycle& loop = flow.loops_.emplace_back();
      for (const uint32_t block : blocks) {
        for (uint32_t index = starts[block]; index < starts[block + 1]; ++index) loop.push_back(index);
      }
    }
  }
  return std::nullopt;
}

const Instruction& ControlFlow::operator[](uint32_t index) const {
  Instruction& instruction = instructions_[index];
  if (instruction.operands.empty() && instruction.end != 0)
    static_cast<Statement&>(instruction) = statement_from(body_, instruction.begin);
  return instruction;
}

std::string_view ControlFlow::first_operand(uint32_t index) const {
  // Compilers write the opcode, a space, a register and a comma.
  const std::string_view text =
      body_.substr(instructions_[index].begin, instructions_[index].end - instructions_[index].begin);
  const size_t start = std::min(text.find(' '), text.size());
  if (!text.substr(start).starts_with(" %")) return (*this)[index].operand(0);
  const size_t end = word_end(text, start + 1);
  return text.substr(end).starts_with(',') && !contains(text.substr(0, start), ",")
             ? text.substr(start + 1, end - start - 1)
             : (*this)[index].operand(0);
}

}  // namespace kpk::ptx
