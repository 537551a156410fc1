// Who names whom in a PTX module.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/outline.hpp"

namespace kpk::ptx {

/// A name at module scope.
struct Symbol {
  std::string_view name;
  Item::Kind kind = Item::Kind::kCommon;
  std::vector<uint32_t> items;  ///< Its declarations and definition, as places in the outline.
  std::vector<uint32_t> uses;   ///< The symbols that it names, in order of first use.
  uint64_t instructions = 0;
  bool has_body = false;
  /// It is a variable or holds one, so it must exist once.
  bool has_state = false;
  bool is_constant = false;  ///< A `.const` variable.
  /// It has the name and the shape that compilers give a string. Unless it has state, it may be repeated.
  bool is_literal = false;
  // These two are for a piece of a link. Either keeps any other module whole.
  bool calls_indirectly = false;
  std::vector<uint32_t> addresses_taken;  ///< Of functions and kernels.
  /// Why it ties together kernels that would otherwise be apart, or empty.
  std::string reason;
};

struct Graph {
  std::vector<Symbol> symbols;  ///< In order of first declaration.
  /// Why the module cannot be split, or empty.
  std::string reason;
  /// False if the text may name something in a way that renumber() would miss.
  bool can_renumber = true;
};

Graph build_graph(const Outline& outline, Scope scope = Scope::kModule);

}  // namespace kpk::ptx
