// How likely a program is to use a kernel, by the names of those that it has used. Pure: it knows no unit or thread.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace kpk {

/// A kernel's name, taken apart.
struct Instance {
  struct Argument {
    enum class Kind : uint8_t { kSwitch, kNumber, kType };

    uint32_t id;      ///< A hash of its text.
    uint32_t number;  ///< Of a number or an enumerator.
    Kind kind;
  };

  explicit Instance(std::string_view mangled);

  /// A hash of the template's name and the count of arguments. A kernel that is no template is a family of its own.
  uint64_t family;
  /// Those of nested templates too, in the order in which they are written.
  std::vector<Argument> arguments;
};

struct Candidate {
  const Instance* instance;
  size_t module;
  bool is_module_in_use;
};

struct Odds {
  double chance = 0;
  /// It has the template of a kernel in use, or exactly the arguments of one.
  bool is_related = false;
};

/// The odds of each candidate. The chances are rough, and meant for ranking and for leaving out the unlikely.
std::vector<Odds> estimate_odds(std::span<const Candidate> candidates, std::span<const Instance> used);

}  // namespace kpk
