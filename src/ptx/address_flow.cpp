#include "ptx/address_flow.hpp"

#include <algorithm>
#include <array>

namespace kpk::ptx {
namespace {

/// A pass follows a chain as far as it runs forwards in the text. Compilers' output needs two or three.
constexpr int kMostPasses = 8;

/// Whether a statement's result is an address from one of `holders`, whichever way it goes at run time.
bool always_passes_on(const Statement& statement, const NameSet& holders) {
  const auto is_held = [&](size_t index) { return holders.contains(read_address(statement.operand(index)).base); };
  const std::span<const size_t> sources = address_sources(statement);
  return statement.opcode == "selp" && !sources.empty() ? std::ranges::all_of(sources, is_held)
                                                        : std::ranges::any_of(sources, is_held);
}

}  // namespace

std::span<const size_t> address_sources(const Statement& statement) {
  static constexpr std::array<size_t, 3> kOperands{1, 2, 3};
  const std::span<const size_t> operands(kOperands);
  const std::string_view opcode = statement.opcode;
  const std::string_view result = statement.operand(0);
  // "mov.b64 {low, high}, address" takes it apart.
  if (!is_name(result) || word_end(result, 0) != result.size()) return {};
  if (statement.has(".cc")) return {};  // The carry flag would tell something of the address.
  if (opcode == "mov" || opcode == "cvta" || opcode == "sub") return operands.first(1);
  if (opcode == "cvt" && (statement.modifiers == ".u64.u32" || statement.modifiers == ".u32.u64"))
    return operands.first(1);
  if (opcode == "add" || opcode == "selp") return operands.first(2);
  if (opcode == "mad") return operands.last(1);
  return {};
}

AddressFlow::AddressFlow(const Item& function, const NameSet& variables) {
  for (const std::string_view name : variables) add_holder(name);
  for (int pass = 0; pass < kMostPasses && !is_complete_; ++pass) {
    const size_t known = holders_.size();
    scan(function.body);
    is_complete_ = holders_.size() == known;
  }
  visit_names(function.signature(), [&](std::string_view name) {
    if (holds(name)) shared_with_caller_.insert(name);
  });
}

size_t AddressFlow::filter_bit(std::string_view name) {
  size_t bit = name.size();
  for (const char c : name.substr(name.size() - std::min<size_t>(name.size(), 3)))
    bit = bit * 11 + static_cast<unsigned char>(c);
  return bit % kFilterBits;
}

void AddressFlow::add_holder(std::string_view name) {
  holders_.insert(name);
  initials_.add(name[0]);
  filter_.set(filter_bit(name));
}

void AddressFlow::scan(std::string_view body) {
  statements_.clear();
  visit_words(body, initials_, [&](size_t at) {
    if (body[at] == '"') return string_end(body, at);
    const size_t end = word_end(body, at);
    if (!holds(body.substr(at, end - at))) return end;
    const Statement& statement = statements_.emplace_back(statement_at(body, at));
    for (const size_t source : address_sources(statement)) {
      if (holds(read_address(statement.operand(source)).base)) add_holder(statement.operand(0));
    }
    return statement.end;
  });
}

NameSet AddressFlow::certain_holders() const {
  NameSet certain = holders_;
  for (const std::string_view name : shared_with_caller_) certain.erase(name);
  for (int pass = 0; is_complete_ && pass < kMostPasses; ++pass) {
    const size_t known = certain.size();
    for (const Statement& statement : statements_) {
      const std::string_view result = statement.operand(0);
      if (statement.is_declaration() || result.starts_with('[') || always_passes_on(statement, certain)) continue;
      visit_names(result, [&](std::string_view name) { certain.erase(name); });
    }
    if (certain.size() == known) return certain;
  }
  return {};
}

}  // namespace kpk::ptx
