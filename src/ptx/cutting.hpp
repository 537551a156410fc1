// What the cutting of a module and of a device link have in common.
#pragma once

#include <numeric>

#include "ptx/graph.hpp"
#include "ptx/plan.hpp"

namespace kpk::ptx {

inline bool is_kernel(const Symbol& symbol) { return symbol.kind == Item::Kind::kKernel && symbol.has_body; }
inline bool is_device_function(const Symbol& symbol) { return symbol.kind == Item::Kind::kFunction && symbol.has_body; }
inline bool is_variable(const Symbol& symbol) { return symbol.kind == Item::Kind::kVariable && !symbol.is_literal; }

inline const char* end_of(std::string_view text) { return text.data() + text.size(); }

class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parent_(count) { std::iota(parent_.begin(), parent_.end(), 0); }
  uint32_t find(uint32_t member) {
    while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
    return member;
  }
  void join(uint32_t a, uint32_t b) { parent_[find(a)] = find(b); }

 private:
  std::vector<uint32_t> parent_;
};

/// Keeps the time of cutting, and the size of the plan, linear in the size of the text.
class WorkBudget {
 public:
  static constexpr std::string_view kReason = "its kernels share so much code that each would repeat most of it";

  explicit WorkBudget(uint64_t text_bytes) : most_(kMostRepeats * text_bytes + kAllowance) {}

  void add_steps(uint64_t count) { done_ += kWorkOfAStep * count; }
  void add_text(uint64_t bytes) { done_ += kWorkOfAStep + bytes; }
  bool is_spent() const { return done_ > most_; }

 private:
  // Work is counted in bytes of text.
  static constexpr uint64_t kWorkOfAStep = 16;
  static constexpr uint64_t kMostRepeats = 64;
  static constexpr uint64_t kAllowance = uint64_t{64} << 20;

  uint64_t most_;
  uint64_t done_ = 0;
};

/// Adds a symbol's name and sizes to a unit.
void add_symbol(Unit& unit, const Outline& outline, const Symbol& symbol);

/// Adds the part of `text` from `begin` to `end`.
void add_span(std::vector<Span>& spans, std::string_view text, const char* begin, const char* end);

/// Adds a variable's declaration from the end of its name on, without its initialiser.
void add_rest_without_initialiser(std::vector<Span>& spans, std::string_view text, const Item& variable);

}  // namespace kpk::ptx
