#pragma once

#include <functional>
#include <memory>

#include "base/bytes.hpp"
#include "compiler/compiler.hpp"

namespace kpk {

/// Says how to get one unit's cubin for one architecture: under which keys a cache may have it, and otherwise what to
/// give to which compiler. It is a plain value, and making one starts nothing.
struct Recipe {
  CacheKey key;
  const Compiler* compiler = nullptr;
  CompileOptions options;
  std::function<SharedBytes()> read_text;  ///< Called only if it has to be compiled.
  std::string module;
  bool may_compile = true;
  // For predictions.
  uint64_t bytes = 0;
  uint64_t instructions = 0;
  uint64_t data_bytes = 0;
  double known_seconds = 0;  ///< In place of a prediction, unless it is 0.

  /// For what counts as a unit even with no kernel: "piece 3 of 217" of a device link, or an NVRTC program's name.
  std::string label;
  /// For a device link. It is called after a miss, and what the pieces compile to takes the place of read_text().
  std::function<std::vector<Recipe>()> list_pieces;
  double pieces_seconds = 0;
  /// Of local entries that serve as well.
  std::vector<CacheKey> other_keys;
  /// The identities of other compilers whose seeds serve.
  std::vector<std::string> other_compilers;

  /// Its code can come another way, so its failure does not count against readiness.
  bool has_fallback = false;
  int ordinal = -1;  ///< The GPU that the code is for, or negative.
  /// Whoever keeps the bytes that read_text() reads. Recipes with the same owner and key are one unit, whose work ends
  /// at Engine::release().
  const void* owner = nullptr;

  /// Whether progress counts it as a unit.
  bool is_counted() const { return !options.kernels.empty() || !label.empty(); }
  /// For a link, without its pieces.
  double own_seconds() const {
    return known_seconds > 0 ? known_seconds : predict_seconds(instructions, options.kernels.size());
  }
  double predicted_seconds() const { return own_seconds() + pieces_seconds; }
  /// "gemm<float> and 2 more in gemm.cu".
  std::string describe() const;
};

using SharedRecipe = std::shared_ptr<const Recipe>;
using Recipes = std::vector<SharedRecipe>;

/// So that none ends long after the others. It is stable.
void sort_longest_first(Recipes& recipes);

}  // namespace kpk
