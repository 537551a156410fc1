// Relocatable device code (-rdc), whose pieces become one module that is linked for each GPU.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "package/module.hpp"

namespace kpk {

/// The ptxas option that makes a piece, which nvcc records beside the piece's PTX.
constexpr std::string_view kRelocatableOption = "--compile-only";

/// A link set for each PTX architecture that all `pieces` can serve, where each gives its newest PTX that is no
/// newer. None if a piece has no PTX. Nothing is decompressed.
std::vector<Image> make_link_sets(const std::vector<Module>& pieces);

/// Of a file with several device links: the pieces that went into `link`, by the names in its SASS.
std::vector<Module> pieces_of_link(const Module& link, const std::vector<Module>& pieces);

/// "gemm.cu+2".
inline std::string name_of_link(const std::string& first_piece, size_t pieces) {
  return first_piece + (pieces > 1 ? cat('+', pieces - 1) : "");
}

/// The PTX images in a link set's bytes.
std::vector<Image> pieces_of(const SharedBytes& link_set);

/// The same link set with clean, uncompressed PTX: the form that is hashed, packaged and compiled.
std::string clean_link_set(std::string_view link_set);

ptx::Plan plan_link_set(std::string_view clean_set);

/// The link set of one unit, which has a piece for each slice. `text_of` gives a piece's clean PTX.
std::string cut_link_set(const std::vector<Image>& pieces, const std::vector<ptx::Slice>& slices,
                         const std::function<SharedBytes(size_t piece)>& text_of);

}  // namespace kpk
