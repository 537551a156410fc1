// The top-level structure of a PTX module.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "arch/arch.hpp"

namespace kpk::ptx {

struct Header {
  uint32_t isa = 0;  ///< 100 * major + minor of `.version`.
  Arch target;
  bool debug = false;
};

/// Throws unless clean `text` starts with `.version` and `.target`.
Header read_header(std::string_view text);

/// One declaration or definition at module scope. Its views point into the scanned text.
struct Item {
  enum class Kind {
    kCommon,  ///< Belongs in every unit: the header, a `.pragma`, an `.extern .shared` array.
    kKernel,
    kFunction,
    kExternFunction,
    kVariable,  ///< `.global` or `.const`: one copy for the whole module.
    kShared,    ///< `.shared`: one copy for each block of each launch.
    /// In a piece of a link only: a variable of any space that another piece defines, or dynamic shared memory.
    kExternVariable,
    kFile,  ///< Named by its number.
    kStringsOpen,
    kString,  ///< A label in `.debug_str`, with its bytes.
    kStringsClose,
  };

  Kind kind = Kind::kCommon;
  std::string_view name;
  std::string_view text;  ///< All of it, with the space that follows.
  std::string_view body;  ///< The braces or the initialiser; empty in a mere declaration.
  uint64_t bytes = 0;     ///< A variable's size, or 0 if it is not written in plain numbers.
  bool visible = false;
  bool constant = false;       ///< A `.const` variable.
  bool is_byte_array = false;  ///< With no attribute, as compilers declare a string.

  /// A function's text before its body, which names its parameters and results.
  std::string_view signature() const { return body.empty() ? text : std::string_view(text.data(), body.data()); }
};

struct Outline {
  Header header;
  std::vector<Item> items;
  /// The variables that `.global .u32 x, y, z<3>;` declares beside its item's.
  std::vector<std::string> more_variables;
  /// The first thing that was not understood, or empty. If there is one, only the names can be relied on.
  std::string reason;
};

/// The size that type modifiers such as ".v2.u32" give, or 0 if there is no type among them.
uint64_t size_of_type(std::string_view modifiers);

/// Whether a text is a module by itself, or one piece of a device link, which may name what other pieces define.
enum class Scope { kModule, kPiece };

/// Throws if clean `text` is not PTX or is cut short.
Outline read_outline(std::string_view text, Scope scope = Scope::kModule);

}  // namespace kpk::ptx
