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
    kFile,      ///< Named by its number.
    kStringsOpen,
    kString,  ///< A label in `.debug_str`, with its bytes.
    kStringsClose,
  };

  Kind kind = Kind::kCommon;
  std::string_view name;
  std::string_view text;  ///< All of it, with the space that follows.
  std::string_view body;  ///< The braces or the initialiser; empty in a mere declaration.
  bool visible = false;
  bool constant = false;  ///< A `.const` variable.
};

struct Outline {
  Header header;
  std::vector<Item> items;
  /// The first thing that was not understood, or empty. With a doubt, only the names can be relied on.
  std::string doubt;
};

/// Throws if clean `text` is not PTX or is cut short.
Outline read_outline(std::string_view text);

}  // namespace kpk::ptx
