// Follows addresses through the registers of one function.
#pragma once

#include <bitset>
#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ptx/outline.hpp"
#include "ptx/statement.hpp"

namespace kpk::ptx {

using NameSet = std::unordered_set<std::string_view>;

/// The operands whose address, moved or offset, a statement puts in its first operand. Empty for most statements.
std::span<const size_t> address_sources(const Statement& statement);

/// Where the addresses of some variables go in a function. A holder is one of those variables, or a register that a
/// chain of moves and additions may fill from one. The order of statements and the scopes of names are ignored, which
/// can only add holders.
class AddressFlow {
 public:
  AddressFlow(const Item& function, const NameSet& variables);

  /// False if the chains were too tangled to follow in linear time. Nothing else is reliable then.
  bool is_complete() const { return is_complete_; }
  /// Every statement that names a holder.
  const std::vector<Statement>& statements() const { return statements_; }
  /// The holders that are also the function's parameters or results.
  const NameSet& shared_with_caller() const { return shared_with_caller_; }

  bool holds(std::string_view name) const { return filter_[filter_bit(name)] && holders_.contains(name); }
  /// The holders that never hold anything but such an address.
  NameSet certain_holders() const;

 private:
  static constexpr size_t kFilterBits = 4096;
  static size_t filter_bit(std::string_view name);

  void add_holder(std::string_view name);
  void scan(std::string_view body);

  NameSet holders_;
  CharSet initials_{"\""};
  std::bitset<kFilterBits> filter_;  ///< Rules out most other registers without hashing their names.
  std::vector<Statement> statements_;
  NameSet shared_with_caller_;
  bool is_complete_ = false;
};

}  // namespace kpk::ptx
