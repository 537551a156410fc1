#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.hpp"
#include "ptx/normalise.hpp"
#include "ptx/parameters.hpp"
#include "ptx/waiting.hpp"

namespace kpk::ptx {

/// Raise it whenever the same PTX could give another plan or other unit text. Plans that were stored
/// under another version are made again.
constexpr uint32_t kSplitterVersion = 4;

/// A piece of a module's text.
struct Span {
  /// In place of an offset: the span stands for the name of filler number `size`.
  static constexpr uint64_t kFillerName = UINT64_MAX;

  uint64_t offset = 0;
  uint64_t size = 0;
  bool operator==(const Span&) const = default;
};

/// Some items of one piece of a device link, which are compiled together.
struct Slice {
  uint32_t piece = 0;
  std::vector<Span> spans;  ///< Of the piece's clean text.
  bool operator==(const Slice&) const = default;
};

// The driver takes device memory for modules in blocks of 2 MiB, and needs some for each kernel that it loads lazily.
constexpr uint64_t kLargeVariables = uint64_t{1} << 20;

/// The smallest set of a module's kernels that can be compiled and loaded apart from the rest.
struct Unit {
  Hash128 hash;  ///< Of unit_text().
  uint64_t bytes = 0;
  uint64_t instructions = 0;
  uint64_t data_bytes = 0;      ///< Of its initialised variables, which a few characters of text can make large.
  uint64_t variable_bytes = 0;  ///< The device memory that all its variables take.
  std::vector<std::string> kernels;
  std::vector<ParameterKinds> parameters;  ///< Of each kernel.
  std::vector<std::string> variables;
  std::string reason;       ///< Why it is bigger than one kernel.
  std::vector<Span> spans;  ///< Of the module's clean text.
  /// In place of spans, for a unit of a device link that is cut. Their cubins are linked in this order.
  std::vector<Slice> slices;

  /// Sorts the kernels and the variables, and leaves each name once.
  void sort_names();
  /// Whether a program may have left too little memory for its variables.
  bool has_large_variables() const { return variable_bytes >= kLargeVariables; }
  bool operator==(const Unit&) const = default;
};

/// A finer cut of a device link's unit, in which plain variables tie no kernels together. It can be used only where
/// code is loaded into each context, bound to the addresses that the variables have there.
struct Binding {
  uint64_t unit = 0;  ///< The one that is cut.
  Unit data;          ///< The plain variables. Tables of functions' addresses are among them, but blank.
  /// The rest, with blank copies of the plain variables that they name. A table is in the `variables` of the unit with
  /// its functions as well, and has its contents there.
  std::vector<Unit> units;

  bool has_data(std::string_view variable) const { return std::ranges::binary_search(data.variables, variable); }
  bool operator==(const Binding&) const = default;
};

/// Where the host finds a string literal by its name. Other units may have copies.
struct Literal {
  std::string name;
  std::string compiled_name;
  uint64_t unit = 0;
  bool operator==(const Literal&) const = default;
};

/// How one PTX image is cut. It is all that a warm start needs to know about the image.
struct Plan {
  /// In order of their first kernels. A last piece with no kernels holds the variables that no kernel reaches, or a
  /// module that has only device functions. It is not counted as a unit.
  std::vector<Unit> units;
  std::vector<Literal> literals;  ///< Sorted by name.
  std::string tag;                ///< What unit text has stripped from names, or empty.
  bool renumbered = false;        ///< Whether unit text has its labels and literals renumbered.
  WaitingKernels waiting;
  std::vector<Binding> bindings;  ///< Sorted by unit.
  Hash128 link_hash;              ///< Of all the pieces of a device link together.

  /// Null if the unit has none.
  const Binding* binding_of(size_t unit) const;
  /// For a device link: the plan that has all its pieces as one unit.
  Plan uncut() const;
  /// The plan that has the units of a binding, and as its last one their data.
  Plan bound(const Binding& binding) const;
  Waiting waiting_of(std::string_view kernel) const;
  /// Null if no literal has that name.
  const Literal* find_literal(std::string_view name) const;
  /// What a kernel or variable is called in a compiled unit.
  std::string compiled_name(std::string_view name) const;
  size_t unit_count() const;
  bool operator==(const Plan&) const = default;
};

/// The text of `unit`, cut from the clean text that the plan was made from.
std::string unit_text(std::string_view module_text, const Plan& plan, const Unit& unit, NewNames* literals = nullptr);

std::string slice_text(std::string_view piece_text, const Slice& part);

/// The PTX to compile for `unit`. Throws unless its text has the hash in the plan, which is what caches go by.
std::string compiler_input(std::string_view module_text, const Plan& plan, const Unit& unit);

std::string encode_plan(const Plan& plan);
Plan decode_plan(std::string_view bytes);

}  // namespace kpk::ptx
