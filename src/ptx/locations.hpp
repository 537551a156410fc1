// Where a kernel's accesses to global memory go, in terms of its parameters and the module's variables. The answers are
// good guesses and no proof: two parameters are taken to point at different memory.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "ptx/control_flow.hpp"

namespace kpk::ptx {

/// The instructions that write each register.
class Definitions {
 public:
  explicit Definitions(const ControlFlow& code);

  std::vector<uint32_t> of(std::string_view name) const;

 private:
  static constexpr uint32_t kNoEntry = UINT32_MAX;
  struct Entry {
    std::string_view name;
    uint32_t instruction;
    uint32_t next_in_bucket;
  };

  size_t bucket_of(std::string_view name) const { return std::hash<std::string_view>()(name) % buckets_.size(); }

  // A std::unordered_map would allocate for each of a kernel's ten thousand registers, and few are asked for.
  std::vector<uint32_t> buckets_;
  std::vector<Entry> entries_;
};

struct Location {
  /// A variable's name, or the operand by which a pointer is loaded from the parameters. Empty if it is unknown.
  std::string_view root;
  std::optional<uint64_t> offset;  ///< From the root, in bytes. Empty if it varies.
};

class Locations {
 public:
  Locations(const ControlFlow& code, const Definitions& definitions) : code_(code), definitions_(definitions) {}

  /// `operand` is a register or a variable, perhaps with an offset and square brackets.
  Location of(std::string_view operand, size_t depth = 0);

 private:
  Location of_name(std::string_view name, size_t depth);
  Location of_result(const Instruction& instruction, size_t depth);

  const ControlFlow& code_;
  const Definitions& definitions_;
  std::unordered_map<std::string_view, Location> known_;
};

class WrittenPlaces {
 public:
  /// An unknown place may be anywhere.
  void add(const Location& place, uint64_t bytes);
  bool may_touch(const Location& place, uint64_t bytes) const;

 private:
  std::set<std::string_view> anywhere_in_;                ///< By root.
  std::map<std::string_view, std::set<uint64_t>> bytes_;  ///< The offset of each written byte, by root.
};

}  // namespace kpk::ptx
