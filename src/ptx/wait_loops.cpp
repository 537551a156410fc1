// A loop may wait if a value that it reads from shared global memory can reach one of its branches. The values are
// followed through registers and memory without regard to the order of instructions, which can only find more.
//
// One kind of loop is known not to wait: the retry of a compare-and-swap, by which atomic operations on other types are
// written. It goes round again only because another thread has made progress, and never waits for one to do so.
#include "ptx/wait_loops.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ptx/control_flow.hpp"
#include "ptx/locations.hpp"

namespace kpk::ptx {
namespace {

using Names = std::vector<std::string_view>;

bool has_any(const Statement& statement, std::initializer_list<std::string_view> modifiers) {
  return std::ranges::any_of(modifiers, [&](std::string_view modifier) { return statement.has(modifier); });
}

/// The operand in square brackets, or empty.
std::string_view address_of(const Statement& statement) {
  const auto found = std::ranges::find_if(statement.operands, [](auto operand) { return operand.starts_with('['); });
  return found != statement.operands.end() ? *found : "";
}

/// Generic addresses count too, but for those in the frame that compilers call %SP.
bool may_be_global(const Statement& access) {
  return !has_any(access, {".shared", ".local", ".param", ".const"}) && !address_of(access).starts_with("[%SP+");
}

bool is_fence(std::string_view opcode) { return opcode == "membar" || opcode == "fence" || opcode == "nanosleep"; }
bool is_atomic(std::string_view opcode) { return opcode == "atom" || opcode == "red" || opcode == "multimem"; }
bool is_access(std::string_view opcode) { return opcode == "ld" || opcode == "st" || is_atomic(opcode); }

/// Polling is often written as an atomic operation that changes nothing.
bool is_atomic_read(const Statement& atom) {
  if (atom.has(".cas")) return atom.operand(2) == atom.operand(3);
  return has_any(atom, {".add", ".or", ".xor"}) && atom.operand(2) == "0";
}

/// Each state space that an access may touch counts as one variable. A call's parameters are variables of their own.
Names memory_of(const Statement& access) {
  if (access.has(".param")) return {read_address(address_of(access)).base};
  if (access.has(".const") || access.has(".nc")) return {};
  Names all{".global", ".shared", ".local"};
  Names named;
  std::ranges::copy_if(all, std::back_inserter(named), [&](std::string_view space) { return access.has(space); });
  return named.empty() ? all : named;
}

/// It is written by instructions with `.cc`.
constexpr std::string_view kCarryFlag = ".cc";

Names inputs_of(const Instruction& instruction) {
  if (instruction.is_declaration()) return {};
  const bool is_store = instruction.operand(0).starts_with('[');
  const bool loads = instruction.opcode == "call" || (!is_store && !address_of(instruction).empty());
  Names inputs = loads ? memory_of(instruction) : Names();
  const auto add = [&](std::string_view name) { inputs.push_back(name); };
  if (!instruction.guard.empty()) add(instruction.guard);
  const bool has_result =
      !instruction.is_branch() && (instruction.opcode != "call" || callee_of(instruction) != instruction.operand(0));
  for (size_t i = has_result ? 1 : 0; i < instruction.operands.size(); ++i) visit_names(instruction.operands[i], add);
  if (instruction.opcode == "addc" || instruction.opcode == "subc" || instruction.opcode == "madc") add(kCarryFlag);
  return inputs;
}

Names outputs_of(const Instruction& instruction) {
  if (instruction.is_declaration() || instruction.is_branch()) return {};
  const bool is_store = instruction.operand(0).starts_with('[');
  // To see what an atomic operation has put into global memory takes a shared read, which is followed anyway.
  const bool is_shared_atomic = instruction.opcode == "atom" && !may_be_global(instruction);
  Names outputs = is_store || is_shared_atomic || instruction.opcode == "call" ? memory_of(instruction) : Names();
  if (!is_store) visit_names(instruction.operand(0), [&](std::string_view name) { outputs.push_back(name); });
  if (instruction.has(".cc")) outputs.push_back(kCarryFlag);
  return outputs;
}

bool holds(const Cycle& loop, uint32_t index) { return std::ranges::binary_search(loop, index); }

/// Past any branches that are always taken.
uint32_t final_target(const ControlFlow& code, uint32_t index) {
  constexpr int kLongestChain = 8;
  for (int i = 0; i < kLongestChain && code.head(index).opcode == "bra" && code.head(index).guard.empty(); ++i)
    index = code.head(index).targets[0];
  return index;
}

/// Where a branch may go outside `loop`.
std::vector<uint32_t> exits_of(const ControlFlow& code, uint32_t branch, const Cycle& loop) {
  std::vector<uint32_t> exits = code.head(branch).targets;
  if (code.head(branch).ends_function()) exits.push_back(code.size() - 1);
  if (!code.head(branch).guard.empty()) exits.push_back(branch + 1);
  std::erase_if(exits, [&](uint32_t target) { return holds(loop, target); });
  for (uint32_t& target : exits) target = final_target(code, target);
  return exits;
}

/// Where `loop` goes on once its only shared read, `swap`, has succeeded. Empty unless that is a compare-and-swap whose
/// success ends the loop at once, and whose next try expects the value that the last one found. A lock differs in
/// expecting the same value each time.
std::optional<uint32_t> exit_of_retry_loop(const ControlFlow& code, const Cycle& loop, uint32_t swap) {
  if (code[swap].opcode != "atom" || !code[swap].has(".cas") || !code[swap].guard.empty()) return std::nullopt;
  const std::string_view found = code[swap].operand(0);
  const std::string_view expected = code[swap].operand(2);
  uint32_t branch = swap;
  while (!code.head(branch).is_branch() && !code.head(branch).ends_function()) ++branch;
  const Instruction& jump = code[branch];
  const auto only_definition = [&](std::string_view name) {
    const auto defines = [&](uint32_t index) { return code.first_operand(index) == name; };
    return std::ranges::count_if(loop, defines) == 1 ? std::optional(*std::ranges::find_if(loop, defines))
                                                     : std::nullopt;
  };
  const std::optional<uint32_t> test = only_definition(jump.guard);
  const std::optional<uint32_t> renewal = only_definition(expected);
  if (jump.opcode != "bra" || !test || !renewal || !only_definition(found)) return std::nullopt;

  const Instruction& compare = code[*test];
  const bool tests_success = compare.opcode == "setp" && has_any(compare, {".eq", ".ne"}) && compare.guard.empty() &&
                             std::ranges::is_permutation(compare.operands, Names{jump.guard, found, expected}) &&
                             *test > swap && *test < branch;
  const Instruction& move = code[*renewal];
  const bool renews =
      move.opcode == "mov" && move.operand(1) == found && move.guard.empty() && (*renewal < swap || *renewal > *test);
  const uint32_t on_success = compare.has(".eq") != jump.is_guard_negated ? jump.targets[0] : branch + 1;
  if (!tests_success || !renews || holds(loop, on_success)) return std::nullopt;
  return final_target(code, on_success);
}

class LoopAnalysis {
 public:
  LoopAnalysis(const ControlFlow& code, const std::function<GlobalAccess(std::string_view)>& access_of_callee)
      : code_(code), access_of_callee_(access_of_callee) {}

  Waiting run(bool is_kernel) {
    Waiting waiting = Waiting::kNever;
    // Inner loops come first, so that the loops around a retry know of it.
    for (auto loop = code_.loops().rbegin(); loop != code_.loops().rend(); ++loop) {
      std::vector<uint32_t> reads = shared_reads_in(*loop);
      if (reads.empty() || note_if_retry(*loop, reads)) continue;
      if (waiting == Waiting::kNever && dependent_branches(*loop, reads).empty()) continue;
      waiting = Waiting::kPossibly;
      if (!is_kernel) break;
      std::erase_if(reads, [&](uint32_t read) { return !polls_what_others_write(read, *loop); });
      const auto may_leave = [&](uint32_t branch) { return !exits_of(code_, branch, *loop).empty(); };
      if (std::ranges::any_of(dependent_branches(*loop, reads), may_leave)) return Waiting::kForOthers;
    }
    return waiting;
  }

 private:
  GlobalAccess access_at(uint32_t index) const {
    const std::string_view opcode = code_.head(index).opcode;
    if (opcode == "call") return access_of_callee_(callee_of(code_[index]));
    return is_fence(opcode) || is_access(opcode) ? access_of(code_[index]) : GlobalAccess();
  }

  std::vector<uint32_t> shared_reads_in(const Cycle& loop) const {
    std::vector<uint32_t> reads;
    std::vector<uint32_t> all_loads;
    bool has_fence = false;
    for (const uint32_t index : loop) {
      const std::string_view opcode = code_.head(index).opcode;
      const GlobalAccess access = opcode == "st" ? GlobalAccess() : access_at(index);
      has_fence = has_fence || access.fences;
      if (access.reads) reads.push_back(index);
      if (access.reads || opcode == "call" ||
          (opcode == "ld" && may_be_global(code_[index]) && !code_[index].has(".nc")))
        all_loads.push_back(index);
    }
    return has_fence ? all_loads : reads;
  }

  /// Returns whether `loop` is the retry of a compare-and-swap.
  bool note_if_retry(const Cycle& loop, const std::vector<uint32_t>& reads) {
    const std::optional<uint32_t> exit = reads.size() == 1 ? exit_of_retry_loop(code_, loop, reads[0]) : std::nullopt;
    if (!exit) return false;
    for (const uint32_t index : loop) {
      const auto is_that_exit = [&](uint32_t target) { return target == *exit; };
      if (code_.head(index).is_branch() && std::ranges::all_of(exits_of(code_, index, loop), is_that_exit))
        retry_loop_of_[index] = &loop;
    }
    return true;
  }

  /// The branches of `loop` that the results of `reads` can reach.
  std::vector<uint32_t> dependent_branches(const Cycle& loop, const std::vector<uint32_t>& reads) const {
    if (reads.empty()) return {};
    std::unordered_map<std::string_view, std::vector<uint32_t>> users(loop.size());
    for (const uint32_t index : loop) {
      for (const std::string_view input : inputs_of(code_[index])) users[input].push_back(index);
    }
    std::vector<uint32_t> branches;
    std::vector<uint32_t> pending;
    std::unordered_set<uint32_t> reached;
    std::unordered_set<const Cycle*> reached_retries;
    const auto reach = [&](const std::vector<uint32_t>& instructions) {
      for (const uint32_t index : instructions) {
        if (reached.insert(index).second) pending.push_back(index);
      }
    };
    for (reach(reads); !pending.empty();) {
      const uint32_t index = pending.back();
      pending.pop_back();
      // Such a branch leads to the same place in the end, but may change whatever the retry computes.
      if (const auto retry = retry_loop_of_.find(index); retry != retry_loop_of_.end()) {
        if (reached_retries.insert(retry->second).second) reach(*retry->second);
      } else if (code_[index].is_branch() || code_[index].ends_function()) {
        branches.push_back(index);
      }
      for (const std::string_view output : outputs_of(code_[index])) reach(std::exchange(users[output], {}));
    }
    return branches;
  }

  /// Whether `read` asks for the same place in each round of `loop`, and the kernel never writes there.
  bool polls_what_others_write(uint32_t read, const Cycle& loop) {
    // What a callee polls is not known. Code that hides its polls in functions hides its signals there too.
    if (code_[read].opcode == "call") return !has_callee_that_writes();
    const std::string_view address = address_of(code_[read]);
    const Location polled = locations().of(address);
    if (polled.root.empty() || writes().may_touch(polled, size_of_type(code_[read].modifiers))) return false;
    const auto is_in_loop = [&](uint32_t index) { return holds(loop, index); };
    return polled.offset || std::ranges::none_of(definitions().of(read_address(address).base), is_in_loop);
  }

  bool has_callee_that_writes() const {
    for (uint32_t i = 0; i < code_.size(); ++i) {
      if (code_.head(i).opcode == "call" && access_at(i).writes) return true;
    }
    return false;
  }

  // Few functions need these three.

  const Definitions& definitions() { return definitions_ ? *definitions_ : definitions_.emplace(code_); }
  Locations& locations() { return locations_ ? *locations_ : locations_.emplace(code_, definitions()); }

  const WrittenPlaces& writes() {
    if (writes_) return *writes_;
    writes_.emplace();
    for (uint32_t i = 0; i < code_.size(); ++i) {
      const std::string_view opcode = code_.head(i).opcode;
      const bool is_shared = opcode != "ld" && access_at(i).writes;
      if (!is_shared && (opcode != "st" || !may_be_global(code_[i]))) continue;
      const Location place = opcode == "call" ? Location() : locations().of(address_of(code_[i]));
      // A plain store to an unknown place is taken for a result, and not for a signal.
      if (is_shared || !place.root.empty()) writes_->add(place, size_of_type(code_[i].modifiers));
    }
    return *writes_;
  }

  const ControlFlow& code_;
  const std::function<GlobalAccess(std::string_view)>& access_of_callee_;
  /// For the branches of retries that stay in their loop or leave it as a success does.
  std::unordered_map<uint32_t, const Cycle*> retry_loop_of_;
  std::optional<Definitions> definitions_;
  std::optional<Locations> locations_;
  std::optional<WrittenPlaces> writes_;
};

}  // namespace

bool GlobalAccess::add(GlobalAccess other) {
  const bool has_more = (other.reads && !reads) || (other.writes && !writes) || (other.fences && !fences);
  *this = {reads || other.reads, writes || other.writes, fences || other.fences};
  return has_more;
}

GlobalAccess access_of(const Statement& statement) {
  const std::string_view opcode = statement.opcode;
  if (is_fence(opcode)) return {.fences = !has_any(statement, {".proxy", ".mbarrier_init"})};
  if (!is_access(opcode)) return {};
  const bool is_shared =
      is_atomic(opcode) || has_any(statement, {".volatile", ".relaxed", ".acquire", ".release", ".cg", ".cv"});
  if (!is_shared || !may_be_global(statement) || statement.has(".nc")) return {};
  const bool only_writes = opcode == "st" || opcode == "red" || statement.operand(0).starts_with('[');
  return {.reads = !only_writes, .writes = only_writes || (opcode == "atom" && !is_atomic_read(statement))};
}

std::string_view callee_of(const Statement& call) { return call.operand(call.operand(0).starts_with('(') ? 1 : 0); }

Waiting waiting_in_loops(std::string_view body, bool is_kernel,
                         const std::function<GlobalAccess(std::string_view callee)>& access_of_callee) {
  const std::optional<ControlFlow> flow = ControlFlow::read(body);
  if (!flow) return Waiting::kPossibly;
  return flow->loops().empty() ? Waiting::kNever : LoopAnalysis(*flow, access_of_callee).run(is_kernel);
}

}  // namespace kpk::ptx
