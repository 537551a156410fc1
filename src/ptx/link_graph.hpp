// Who needs whom in a device link: the graphs of its pieces, joined by name.
//
// A unit of a link is that link with everything left out which its kernels do not need. So a symbol needs all that has
// a say in what the linker makes of it, and not only what it names:
//
// - A name needs each of its definitions, so that the linker chooses among weak ones as it would have.
// - Whatever takes, has or calls a function's address needs all others that do, since an address means something only
//   within one linked module, and the linker gives a caller the registers of every function that it might reach.
//   So does all other code in a piece that takes one, since the compiler then gives its kernels more registers.
// - A function is compiled to suit the limits on registers of the kernels that call it in its piece. Unless its callers
//   all have the same limits, it needs those kernels.
// - Whatever names a constant or reads constant memory needs every constant, since the link lays them out together.
// - Shared memory is laid out for all kernels that reach it, so it is state, like a variable.
#pragma once

#include <span>

#include "ptx/graph.hpp"

namespace kpk::ptx {

/// One translation unit of a device link.
struct Piece {
  std::string_view text;     ///< Clean PTX.
  std::string_view options;  ///< For ptxas.
};

struct LinkNode {
  /// Whether a variable can be loaded apart from the code that names it.
  enum class Data : uint8_t {
    kNo,
    kPlain,  ///< In global memory, with no address in its initialiser but of others like it.
    kTable,  ///< The same, but it holds functions' addresses. Only the unit with those can tell its contents.
  };

  const Symbol* symbol = nullptr;  ///< Null for a node that only joins others.
  uint32_t piece = 0;
  std::vector<uint32_t> needs;
  bool has_state = false;  ///< Only one unit may have it.
  Data data = Data::kNo;   ///< Also of the node for such a variable's name.
};

class LinkGraph {
 public:
  static constexpr uint32_t kFunctionAddresses = 0;
  static constexpr uint32_t kConstants = 1;

  /// The pieces' texts must outlive it. Throws if one is not PTX or is cut short.
  explicit LinkGraph(std::span<const Piece> pieces);

  /// Why the link cannot be cut, or empty. If there is a reason, only the symbols' names can be relied on.
  const std::string& reason() const { return reason_; }
  const std::vector<LinkNode>& nodes() const { return nodes_; }
  const std::vector<Outline>& outlines() const { return outlines_; }
  /// The node of a piece's symbol.
  uint32_t node_of(uint32_t piece, uint32_t symbol) const { return first_nodes_[piece] + symbol; }

  /// Whether the node is a definition, and no mere declaration, file name or join.
  bool is_definition(uint32_t node) const;
  /// Whether it is shared memory whose size the launch gives.
  bool is_dynamic_shared(uint32_t node) const;
  /// Whether it names something that no piece defines, and that the driver does not supply either.
  bool is_undefined(uint32_t node) const;

  /// Whether anything in the piece takes a function's address.
  bool takes_address(uint32_t piece) const { return takes_address_[piece]; }

 private:
  struct Name;

  void add_piece(uint32_t piece);
  void join_names();
  void join_name(const Name& name);
  void tie(uint32_t node, uint32_t join);
  void tie_code_addresses(uint32_t node);
  void tie_memory_spaces(uint32_t node);
  void tie_register_limits(uint32_t piece);
  void find_data();
  LinkNode::Data data_kind_of(uint32_t variable) const;

  bool any_item(uint32_t node, bool (*test)(const Item&)) const;
  bool is_linkable(uint32_t node) const;

  std::vector<Outline> outlines_;
  std::vector<Graph> graphs_;
  std::vector<uint32_t> first_nodes_;  ///< Of each piece.
  std::vector<bool> takes_address_;    ///< By piece.
  std::vector<LinkNode> nodes_;
  uint32_t symbols_end_ = 0;        ///< The nodes for names follow.
  std::vector<uint32_t> names_of_;  ///< For each symbol, the node of its name, or 0.
  std::vector<bool> is_resolved_;   ///< For each symbol: some piece defines its name for all.
  std::vector<bool> is_ambiguous_;  ///< For each symbol: another of the linked module has its name.
  bool has_constants_ = false;
  std::string reason_;
};

}  // namespace kpk::ptx
