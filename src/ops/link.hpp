// Device links for `kpack build`.
#pragma once

#include <set>

#include "loader/loader.hpp"
#include "ops/steps.hpp"
#include "package/import.hpp"

namespace kpk::ops {

/// The SASS of a link. Each of `pieces` is relocatable PTX or SASS that suits `target`.
Image link_sass(const std::vector<Image>& pieces, Arch target, Loader& loader, const Steps& steps);

/// One module of all the relocatable code. If every piece has LTO-IR, that becomes ordinary PTX. Otherwise the module
/// has link sets, and SASS for each architecture that all pieces can serve, among `wanted` and their own.
Module link_module(const std::vector<Module>& pieces, const std::vector<LtoPiece>& lto_pieces,
                   const std::set<Arch>& wanted, Loader& loader, const Steps& steps);

/// The architectures for which every piece has SASS.
std::set<Arch> shared_sass(const std::vector<Module>& pieces);

}  // namespace kpk::ops
