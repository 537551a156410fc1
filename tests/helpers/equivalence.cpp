#include "helpers/equivalence.hpp"

#include <elf.h>

#include <algorithm>
#include <map>
#include <set>

#include "binary/cubin.hpp"
#include "binary/elf.hpp"
#include "compile/compiler.hpp"
#include "ptx/normalise.hpp"
#include "ptx/split.hpp"
#include "support/bytes.hpp"
#include "support/thread.hpp"

namespace kpk::test {
namespace {

constexpr size_t kInstructionSize = 16;
constexpr uint64_t kVariableBank = 3;  // __constant__ data.
constexpr uint64_t kAddressBank = 4;   // The addresses of globals and of external functions.

constexpr uint64_t kLoadConstant = 0xb82;
constexpr uint64_t kLoadUniformConstant = 0x7ac;  // From sm_100 on. Its offset starts one bit lower.
constexpr uint64_t kBarrier = 0xb1d;
constexpr uint64_t kMoveImmediate = 0x802;
constexpr uint64_t kNoRegister = 255;

/// The low half of an instruction, which has the opcode and any address.
struct Instruction {
  uint64_t bits;

  uint64_t field(int first, int count) const { return (bits >> first) & ((uint64_t{1} << count) - 1); }
  uint64_t without(int first, int count) const { return bits ^ (field(first, count) << first); }
  uint64_t opcode() const { return field(0, 12); }
  uint64_t bank() const { return field(54, 5); }
  int offset_bit() const { return opcode() == kLoadUniformConstant ? 37 : 38; }
  bool is_indexed() const { return opcode() == kLoadConstant && field(24, 8) != kNoRegister; }
  bool reads_module_bank() const {
    const bool has_constant = (field(9, 3) == 3 || field(9, 3) == 5) && opcode() != kBarrier;
    return has_constant && (bank() == kVariableBank || bank() == kAddressBank);
  }
};

/// A cubin in which addresses can be turned into what they point at.
class Resolver {
 public:
  Resolver(std::string_view bytes, std::string tag) : elf_(bytes), symbols_(elf_.symbols()), tag_(std::move(tag)) {
    for (const ElfFile::Section& section : elf_.sections()) sections_[plain(section.name)] = &section;
    addresses_ = relocations(".nv.constant4");
  }

  const std::map<std::string, const ElfFile::Section*>& sections() const { return sections_; }
  std::string plain(std::string_view name) const { return ptx::strip_tag(name, tag_); }

  /// A section's size and bytes, or nothing if it is absent.
  std::string contents(const std::string& name) const {
    const auto found = sections_.find(name);
    return found == sections_.end() ? "" : cat(found->second->size, ':', found->second->data);
  }

  std::map<uint64_t, std::string> relocations(const std::string& target) const {
    std::map<uint64_t, std::string> found;
    for (const auto& [prefix, size] : {std::pair(".rela", sizeof(Elf64_Rela)), {".rel", sizeof(Elf64_Rel)}}) {
      const auto table = sections_.find(prefix + target);
      for (size_t at = 0; table != sections_.end() && at < table->second->data.size(); at += size) {
        const auto entry = read_at<Elf64_Rel>(table->second->data, at);
        const int64_t addend = size == sizeof entry ? 0 : read_at<int64_t>(table->second->data, at + sizeof entry);
        found[entry.r_offset] +=
            cat(ELF64_R_TYPE(entry.r_info), ':', identity(symbols_.at(ELF64_R_SYM(entry.r_info))), '+', addend);
      }
    }
    return found;
  }

  /// Empty if nothing is there.
  std::string resolve(uint64_t bank, uint64_t offset) const {
    if (bank == kAddressBank) {
      const auto slot = addresses_.find(offset - offset % 8);
      return slot == addresses_.end() ? "" : cat(slot->second, '@', offset % 8);
    }
    for (const ElfFile::Symbol& symbol : symbols_) {
      if (symbol.section >= elf_.sections().size() || elf_.sections()[symbol.section].name != ".nv.constant3") continue;
      if (offset - symbol.value < symbol.size) return cat(identity(symbol), '@', offset - symbol.value);
    }
    return "";
  }

 private:
  /// Literals are renumbered, so they are known by their bytes.
  std::string identity(const ElfFile::Symbol& symbol) const {
    if (!ptx::is_literal_name(symbol.name)) return plain(symbol.name);
    return cat('"', slice(elf_.sections().at(symbol.section).data, symbol.value, symbol.size), '"');
  }

  ElfFile elf_;
  std::vector<ElfFile::Symbol> symbols_;
  std::string tag_;
  std::map<std::string, const ElfFile::Section*> sections_;
  std::map<uint64_t, std::string> addresses_;
};

Instruction instruction_at(std::string_view code, size_t at) { return {read_at<uint64_t>(code, at)}; }

/// A call of an external function moves its slot into a register, and then loads from the bank by that.
std::set<size_t> find_slot_moves(std::string_view code) {
  std::set<size_t> moves;
  std::map<uint64_t, size_t> last_move_to;
  for (size_t at = 0; at < code.size(); at += kInstructionSize) {
    const Instruction now = instruction_at(code, at);
    if (now.opcode() == kMoveImmediate) last_move_to[now.field(16, 8)] = at;
    if (!now.is_indexed() || now.bank() != kAddressBank) continue;
    if (const auto move = last_move_to.find(now.field(24, 8)); move != last_move_to.end()) moves.insert(move->second);
  }
  return moves;
}

bool same_meaning(Instruction a, Instruction b, bool is_slot_move, const Resolver& whole, const Resolver& unit) {
  const auto same_target = [&](uint64_t bank, int first, int count) {
    const std::string target = whole.resolve(bank, a.field(first, count));
    return a.without(first, count) == b.without(first, count) && !target.empty() &&
           target == unit.resolve(bank, b.field(first, count));
  };
  if (is_slot_move) return same_target(kAddressBank, 32, 32);
  if (a.reads_module_bank() && !a.is_indexed()) return same_target(a.bank(), a.offset_bit(), 54 - a.offset_bit());
  return a.bits == b.bits;
}

/// The first difference, or nothing.
std::string compare_function(const std::string& name, const Resolver& whole, const Resolver& unit) {
  const auto counterpart = whole.sections().find(".text." + name);
  if (counterpart == whole.sections().end()) return "it is not in the whole module";
  const std::string_view expected = counterpart->second->data;
  const std::string_view actual = unit.sections().at(".text." + name)->data;
  if (expected.size() != actual.size()) return cat("it has ", actual.size(), " bytes, not ", expected.size());
  for (const char* prefix : {".nv.shared.", ".nv.constant0.", ".nv.constant2."}) {
    if (whole.contents(prefix + name) != unit.contents(prefix + name)) return cat("its section ", prefix, " differs");
  }
  if (whole.relocations(".text." + name) != unit.relocations(".text." + name)) return "its relocations differ";

  const std::set<size_t> slot_moves = find_slot_moves(expected);
  for (size_t at = 0; at < expected.size(); at += kInstructionSize) {
    const Instruction a = instruction_at(expected, at);
    const Instruction b = instruction_at(actual, at);
    if (expected.substr(at + 8, 8) != actual.substr(at + 8, 8) ||
        !same_meaning(a, b, slot_moves.contains(at), whole, unit)) {
      return cat("the instruction at ", at, " differs: ", Hash128{b.bits, a.bits}.hex());
    }
  }
  return "";
}

auto essentials(const KernelResources& r) {
  return std::tuple(r.registers, r.shared_bytes, r.stack_bytes, r.spills, r.parameter_sizes);
}

}  // namespace

void compare_cubins(std::string_view whole, std::string_view unit, const ptx::Plan& plan, Comparison& result) {
  const Resolver in_whole(whole, plan.tag);
  const Resolver in_unit(unit, plan.tag);
  for (const auto& entry : in_unit.sections()) {
    std::string_view name = entry.first;
    if (!consume_prefix(name, ".text.")) continue;
    const std::string difference = compare_function(std::string(name), in_whole, in_unit);
    if (!difference.empty()) result.differences.push_back(cat(name, ": ", difference));
  }

  std::map<std::string, KernelResources> expected;
  for (const CubinKernel& kernel : read_cubin(whole).kernels) expected[in_whole.plain(kernel.name)] = kernel.resources;
  for (const CubinKernel& kernel : read_cubin(unit).kernels) {
    ++result.kernels;
    const std::string name = in_unit.plain(kernel.name);
    if (in_whole.contents(".text." + name) == in_unit.contents(".text." + name)) ++result.identical;
    if (essentials(expected[name]) != essentials(kernel.resources))
      result.differences.push_back(name + ": its resources differ");
  }
}

Comparison compare_with_units(const std::string& text, const std::vector<std::string>& options, Arch target,
                              unsigned threads) {
  const ptx::Plan plan = ptx::split_module(text);
  std::vector<std::string> cubins(plan.unit_count() + 1);
  parallel_for(cubins.size(), threads, [&](size_t i) {
    // The whole module gets one thread, as in nvcc and the driver. Large units get several, as in the loader.
    cubins[i] = i == 0 ? compile_ptx(text, {target, options, {}})
                       : compile_ptx(ptx::unit_text(text, plan, plan.units[i - 1]), {target, options, {}},
                                     {plan.units[i - 1].kernels.size() > 1 ? 2U : 1U});
  });
  Comparison result;
  for (size_t i = 1; i < cubins.size(); ++i) compare_cubins(cubins[0], cubins[i], plan, result);
  if (const size_t expected = read_cubin(cubins[0]).kernels.size(); expected != result.kernels) {
    result.differences.push_back(cat("the units hold ", result.kernels, " kernels, and the module ", expected));
  }
  return result;
}

}  // namespace kpk::test
