#pragma once

#include "ptx/link_graph.hpp"
#include "ptx/plan.hpp"

namespace kpk::ptx {

/// Cuts a device link into units without changing its behaviour. A link that stays whole is one unit with no slices.
/// The hashes are left to the caller. Throws if a piece is not PTX or is cut short.
Plan split_link(std::span<const Piece> pieces);

}  // namespace kpk::ptx
