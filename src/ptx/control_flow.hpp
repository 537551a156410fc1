// The instructions of one function as a graph, and the loops in it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ptx/statement.hpp"

namespace kpk::ptx {

/// For each node of a directed graph, the nodes that it leads to.
using Successors = std::vector<std::vector<uint32_t>>;
/// Nodes that all lead to each other, in ascending order.
using Cycle = std::vector<uint32_t>;

/// The strongly connected components that hold a cycle.
std::vector<Cycle> find_cycles(const Successors& graph);

struct Instruction : Statement {
  std::string_view guard;  ///< "%p1" in "@!%p1 bra done;", or empty.
  bool is_guard_negated = false;
  std::vector<uint32_t> targets;  ///< The instructions that a branch may go to.

  bool is_branch() const { return opcode == "bra" || opcode == "brx"; }
  bool ends_function() const { return opcode == "ret" || opcode == "exit" || opcode == "trap"; }
};

/// Reading an instruction in full takes most of the time, and few of them matter, so that is done on demand.
class ControlFlow {
 public:
  /// `body` is clean text. Empty if a branch leads to no label, or if loops are nested too deeply to find in linear
  /// time.
  static std::optional<ControlFlow> read(std::string_view body);

  uint32_t size() const { return static_cast<uint32_t>(instructions_.size()); }
  /// Its modifiers and operands may be missing, unless it is a branch.
  const Instruction& head(uint32_t index) const { return instructions_[index]; }
  const Instruction& operator[](uint32_t index) const;
  /// The first operand, which is where most instructions put their result.
  std::string_view first_operand(uint32_t index) const;

  /// As lists of instructions. Each loop comes before the loops that are nested in it.
  const std::vector<Cycle>& loops() const { return loops_; }

 private:
  std::string_view body_;
  mutable std::vector<Instruction> instructions_;
  std::vector<Cycle> loops_;
};

}  // namespace kpk::ptx
