#include "ptx/constants.hpp"

#include <algorithm>

#include "ptx/address_flow.hpp"

namespace kpk::ptx {

bool may_reach_any_constant(const Item& function, const ConstantSizes& named) {
  const std::vector<Statement> accesses = statements_with(function.body, ".const");
  if (accesses.empty()) return false;
  NameSet variables;
  for (const auto& entry : named) variables.insert(entry.first);
  const NameSet certain = AddressFlow(function, variables).certain_holders();

  return std::ranges::any_of(accesses, [&](const Statement& access) {
    const Address address = read_address(access.operands.back());
    if (!certain.contains(address.base)) return true;
    const auto variable = named.find(address.base);
    if (variable == named.end() || access.opcode != "ld") return false;
    const uint64_t size = variable->second;
    return !address.offset || *address.offset > size || size_of_type(access.modifiers) > size - *address.offset;
  });
}

}  // namespace kpk::ptx
